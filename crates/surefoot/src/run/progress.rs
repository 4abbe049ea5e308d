//! The progress bar.

use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};
use surefoot_base::Watch;

use super::Record;

const TEMPLATE: &str =
    "{bar:20.green/dim} {human_pos}/{human_len} steps  {speed} steps/s  return {msg}  {eta} left";

/// Shows steps, speed, return and time left.
pub struct Progress(ProgressBar);

impl Progress {
    /// A bar on `target` for a run that has taken `steps` of its `total`.
    pub fn new(target: ProgressDrawTarget, steps: u64, total: u64) -> Self {
        Self::with_template(TEMPLATE, target, steps, total)
    }

    /// A bar for the `total` steps of several runs, which have no one return.
    pub fn of_group(target: ProgressDrawTarget, total: u64) -> Self {
        Self::with_template(&TEMPLATE.replace("return {msg}  ", ""), target, 0, total)
    }

    fn with_template(template: &str, target: ProgressDrawTarget, steps: u64, total: u64) -> Self {
        let speed = move |state: &ProgressState, text: &mut dyn std::fmt::Write| {
            let seconds = state.elapsed().max(Duration::from_millis(1)).as_secs_f64();
            let _ =
                write!(text, "{}", HumanCount((state.pos().saturating_sub(steps) as f64 / seconds) as u64));
        };
        let style =
            ProgressStyle::with_template(template).expect("the template is valid").with_key("speed", speed);
        let bar = ProgressBar::with_draw_target(Some(total), target)
            .with_style(style)
            .with_message("-")
            .with_position(steps);
        bar.reset_eta();
        Self(bar)
    }

    /// A watch that moves the bar within an iteration, and leaves stopping to `watch`.
    pub fn beside<'a>(&'a self, watch: &'a dyn Watch) -> impl Watch + 'a {
        struct Both<'a>(&'a ProgressBar, &'a dyn Watch);

        impl Watch for Both<'_> {
            fn interrupted(&self) -> bool {
                self.1.interrupted()
            }

            fn advance(&self, steps: u64) {
                self.0.inc(steps);
            }
        }
        Both(&self.0, watch)
    }

    /// Shows the end of an iteration.
    pub fn show(&self, record: &Record) {
        // The last iteration runs to its end, which may lie past the total.
        self.0.set_length(self.0.length().unwrap_or(0).max(record.steps));
        self.0.set_position(record.steps);
        if let Some(mean) = record.episode_return {
            self.0.set_message(if mean.abs() >= 10.0 { format!("{mean:.1}") } else { format!("{mean:.3}") });
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.abandon();
    }
}
