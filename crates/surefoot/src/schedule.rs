//! How far the schedules have run, however the budget was cut into calls.

use serde::{Deserialize, Serialize};
use surefoot_settings::Schedule;

/// Where the final length of a run is unknown, steps that shrink as 1/√t serve any length. They are full up to here.
const FULL_STEPS: f64 = 250_000.0;

/// The progress to which a later budget takes the schedules back after `steps`. At their end, a loop of short calls
/// would learn nothing, and at their start each call would undo the last one's fine steps.
fn restart(steps: u64) -> f64 {
    1.0 - (FULL_STEPS / steps as f64).sqrt().min(1.0)
}

/// A quantity that follows a schedule.
#[derive(Clone, Copy)]
pub(crate) struct Scheduled {
    pub start: f64,
    pub schedule: Schedule,
}

impl Scheduled {
    /// Its value at this `progress` of the schedules.
    pub fn at(self, progress: f64) -> f64 {
        self.start * self.schedule.factor(progress)
    }
}

/// The steps over which the schedules run to their end, where `schedule_steps` does not fix them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Span {
    pub start: u64,
    pub end: u64,
}

impl Span {
    /// The progress after `steps`, from 0 to 1. Iterations that no budget covers do not advance it.
    pub fn progress(self, steps: u64) -> f64 {
        let Self { start, end } = self;
        if steps >= end {
            return if end == 0 { 0.0 } else { restart(steps) };
        }
        let first = (start as f64 / end as f64).min(restart(start));
        first + (1.0 - first) * (steps.saturating_sub(start) as f64 / (end - start) as f64)
    }

    /// The span once a run that has taken `steps` gets `budget` as its total.
    pub fn for_budget(self, steps: u64, budget: u64) -> Self {
        if budget == self.end || budget <= steps { self } else { Self { start: steps, end: budget } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_much_larger_budget_goes_on_as_if_it_had_been_the_first() {
        let span = Span::default().for_budget(0, 1_000_000).for_budget(1_000_000, 10_000_000);
        for steps in [1_000_000, 5_000_000, 9_900_000] {
            assert!((span.progress(steps) - steps as f64 / 1e7).abs() < 1e-12);
        }
    }

    #[test]
    fn a_short_call_starts_as_far_back_as_the_run_is_young_and_an_interrupted_one_goes_on() {
        for (steps, first) in [(1000, 0.0_f64), (1_000_000, 0.5), (4_000_000, 0.75)] {
            let span = Span::default().for_budget(0, steps).for_budget(steps, steps + 10);
            assert_eq!([steps, steps + 5].map(|steps| span.progress(steps)), [first, first.midpoint(1.0)]);
            assert_eq!(span.for_budget(steps + 5, steps + 10), span);
        }
    }
}
