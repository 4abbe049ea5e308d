//! TRPO: maximise the surrogate subject to a mean KL(π_old‖π) of at most δ (Schulman et al. 2015, eq. 14).
//!
//! As in the paper's appendix C, it starts from the natural gradient step of `natural.rs`, and shrinks that until
//! the surrogate improves and the KL on the whole batch is within δ.

use surefoot_base::Result;

use super::natural::Natural;
use super::problem::Problem;
use super::rule::{UpdateRule, UpdateStats};

pub(crate) struct TrustRegion {
    pub natural: Natural,
    pub max_attempts: usize,
    pub shrinking_factor: f64,
}

impl UpdateRule for TrustRegion {
    fn update(&self, problem: &mut Problem) -> Result<UpdateStats> {
        let delta = self.natural.target_kl.at(problem.progress());
        let mut step = self.natural.full_step(problem)?;
        if !step.is_possible() {
            return Ok(step.reject(problem));
        }
        for attempt in 1..=self.max_attempts {
            if let Some(score) = self.natural.take(problem, &mut step)?
                && step.gain(score) > 0.0
                && score.kl <= delta
            {
                return Ok(UpdateStats { line_search_steps: Some(attempt), ..step.accept(score) });
            }
            step.length *= self.shrinking_factor;
        }
        Ok(UpdateStats { line_search_steps: Some(self.max_attempts), ..step.reject(problem) })
    }
}
