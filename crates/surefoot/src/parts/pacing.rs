//! How a run's steps are grouped into updates, iterations and rounds, and how far its schedules have come.

use surefoot_settings::{Sampling, Schedule, Settings, Update};

use crate::schedule::Span;

/// Iterations shorter than this are recorded, checkpointed and renormalised in rounds of this many steps.
const ROUND_STEPS: usize = 2048;
/// The most updates in a split iteration, and the fewest steps that an environment takes for each.
const MAX_SPLIT: usize = 8;
const MIN_SPLIT_STEPS: usize = 16;

pub(crate) struct Pacing {
    /// The iterations in a round.
    pub round_length: u64,
    /// The steps in an iteration. An episode counts as one.
    pub iteration_steps: u64,
    /// The updates that a budget should get, and the most that one iteration can give.
    min_updates: u64,
    max_split: usize,
    schedule_steps: Option<u64>,
    /// The schedule that shortens the policy's steps.
    step_schedule: Schedule,
}

impl Pacing {
    pub(super) fn new(settings: &Settings) -> Self {
        let Settings { n_envs, n_steps, n_episodes, update, sampling, .. } = *settings;
        let is_tiny = update == Update::Gradient && n_episodes.is_none() && sampling == Sampling::SinglePath;
        Self {
            round_length: if is_tiny { ROUND_STEPS.div_ceil(n_envs * n_steps) as u64 } else { 1 },
            iteration_steps: (n_envs * n_episodes.unwrap_or(n_steps)) as u64,
            min_updates: settings.min_updates.filter(|_| settings.can_split_iterations()).unwrap_or(1),
            max_split: (n_steps / MIN_SPLIT_STEPS).clamp(1, MAX_SPLIT),
            schedule_steps: settings.schedule_steps,
            step_schedule: if settings.is_first_order() {
                settings.lr_schedule
            } else {
                settings.kl_schedule
            },
        }
    }

    /// How far the schedules have run after `steps`: 0 at their start, and 1 at their end.
    pub fn progress(&self, span: Span, steps: u64) -> f64 {
        self.schedule_steps.map_or_else(|| span.progress(steps), |total| steps as f64 / total as f64)
    }

    /// The updates that each iteration is split into, in a run with this `budget`.
    pub fn updates_per_iteration(&self, budget: u64) -> usize {
        let iterations = self.schedule_steps.unwrap_or(budget).div_ceil(self.iteration_steps);
        (self.min_updates.div_ceil(iterations.max(1)) as usize).min(self.max_split)
    }

    /// Whether the policy's steps have shrunk too far to make up for a normaliser that goes on moving.
    pub fn has_settled(&self, progress: f64) -> bool {
        self.step_schedule.factor(progress) < 0.5
    }
}
