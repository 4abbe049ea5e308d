//! TRPO: maximise the surrogate subject to a mean KL(π_old‖π) of at most δ (Schulman et al. 2015, eq. 14).
//!
//! It follows the paper's appendix C. `Natural::full_step` takes the surrogate's gradient g, solves Fx = g by conjugate
//! gradient, and gives x the length whose predicted KL is δ. The line search here then shrinks that step until the
//! surrogate improves and the KL on the whole batch is within δ. `max_log_ratio` may shorten any attempt further.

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
            if let Some(score) = self.natural.take_within_log_ratio(problem, &mut step)?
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
