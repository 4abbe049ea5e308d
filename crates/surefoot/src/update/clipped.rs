//! PPO: epochs of minibatch steps on the clipped objective (Schulman et al. 2017, Algorithm 1).

use surefoot_base::Result;

use super::objective::Objective;
use super::problem::Problem;
use super::rule::{UpdateRule, UpdateStats};

/// The epochs stop when a minibatch's KL is this many times `target_kl`.
const STOP_FACTOR: f64 = 1.5;

#[derive(Clone, Copy)]
pub(crate) struct Clipped {
    /// ε
    pub clip_range: f32,
    /// K
    pub epochs: usize,
    pub target_kl: Option<f64>,
}

impl UpdateRule for Clipped {
    fn update(&self, problem: &mut Problem) -> Result<UpdateStats> {
        'epochs: for _ in 0..self.epochs {
            for minibatch in problem.shuffled_minibatches() {
                let gradient = problem.gradient(*self, &minibatch)?;
                if self.target_kl.is_some_and(|target| gradient.kl > STOP_FACTOR * target) {
                    break 'epochs;
                }
                problem.step(gradient);
            }
        }
        Ok(UpdateStats::default())
    }
}

impl Objective for Clipped {
    /// min(ρÂ, clip(ρ, 1 − ε, 1 + ε)Â), eq. 7
    #[inline(always)]
    fn value(&self, ratio: f32, advantage: f32) -> f32 {
        (ratio * advantage).min(self.clip(ratio) * advantage)
    }

    #[inline(always)]
    fn derivative(&self, ratio: f32, advantage: f32) -> f32 {
        let is_unclipped = ratio * advantage <= self.clip(ratio) * advantage;
        std::hint::select_unpredictable(is_unclipped, advantage, 0.0)
    }

    fn needs_kl(&self) -> bool {
        self.target_kl.is_some()
    }
}

impl Clipped {
    #[inline(always)]
    fn clip(self, ratio: f32) -> f32 {
        ratio.max(1.0 - self.clip_range).min(1.0 + self.clip_range)
    }
}
