//! How far the schedules have run, however the budget was cut into calls.

use serde::{Deserialize, Serialize};

/// A later budget takes the schedules back to here, if they would be further on. At their end, a loop of short
/// calls would learn nothing, and at their start each call would undo the last one's fine steps.
const RESTART: f64 = 0.5;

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
            return if end == 0 { 0.0 } else { RESTART };
        }
        let first = (start as f64 / end as f64).min(RESTART);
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
    fn a_larger_budget_goes_on_as_if_it_had_been_the_first() {
        let span = Span::default().for_budget(0, 20).for_budget(20, 1000);
        for steps in [20, 500, 990] {
            assert!((span.progress(steps) - steps as f64 / 1000.0).abs() < 1e-12);
        }
    }

    #[test]
    fn a_short_call_runs_the_second_half_again_and_an_interrupted_one_goes_on() {
        let span = Span::default().for_budget(0, 1000).for_budget(1000, 1010);
        assert_eq!([1000, 1005].map(|steps| span.progress(steps)), [0.5, 0.75]);
        assert_eq!(span.for_budget(1005, 1010), span);
    }
}
