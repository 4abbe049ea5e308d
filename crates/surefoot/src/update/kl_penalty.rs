//! PPO with an adaptive KL penalty (Schulman et al. 2017, section 4).

use surefoot_base::Result;

use super::objective::Objective;
use super::problem::Problem;
use super::rule::{UpdateRule, UpdateStats};
use crate::schedule::Scheduled;

/// β adapts when the KL is this many times its target, or that much smaller.
const TOLERANCE: f64 = 1.5;
const BETA_RANGE: [f64; 2] = [1e-4, 1e6];
/// A β that has adapted to small steps can be far too weak for one batch, so the epochs stop at this many times
/// `target_kl`.
const STOP_FACTOR: f64 = 4.0;

pub(crate) struct KlPenalty {
    pub epochs: usize,
    pub first_beta: f64,
    /// Without a target, β stays as it is.
    pub target_kl: Option<Scheduled>,
}

impl UpdateRule for KlPenalty {
    fn update(&self, problem: &mut Problem) -> Result<UpdateStats> {
        let beta = problem.variable("kl_coef").unwrap_or(self.first_beta);
        'epochs: for _ in 0..self.epochs {
            for minibatch in problem.shuffled_minibatches() {
                let gradient = problem.gradient(Penalized { beta: beta as f32 }, &minibatch)?;
                if self.target_kl.is_some_and(|target| gradient.kl > STOP_FACTOR * target.start) {
                    break 'epochs;
                }
                problem.step(gradient);
            }
        }
        let kl = problem.probe_kl();
        if let Some(target) = self.target_kl {
            problem.set_variable("kl_coef", adapted(beta, kl, target.at(problem.progress())));
        }
        Ok(UpdateStats { kl: Some(kl), kl_coef: Some(beta), ..UpdateStats::default() })
    }
}

/// The β for the next update.
fn adapted(beta: f64, kl: f64, target: f64) -> f64 {
    let [least, most] = BETA_RANGE;
    if kl > target * TOLERANCE {
        (beta * 2.0).clamp(least, most)
    } else if kl < target / TOLERANCE {
        (beta / 2.0).max(least)
    } else {
        beta
    }
}

/// ρÂ − β·KL(π_old‖π), eq. 8
#[derive(Clone, Copy)]
pub(super) struct Penalized {
    pub beta: f32,
}

impl Objective for Penalized {
    #[inline(always)]
    fn value(&self, ratio: f32, advantage: f32) -> f32 {
        ratio * advantage
    }

    #[inline(always)]
    fn derivative(&self, _ratio: f32, advantage: f32) -> f32 {
        advantage
    }

    fn kl_penalty(&self) -> f32 {
        self.beta
    }

    fn needs_kl(&self) -> bool {
        true
    }
}

#[test]
fn beta_doubles_above_the_band_around_the_target_and_halves_below_it() {
    assert_eq!([0.066, 0.067, 0.1, 0.149, 0.151].map(|kl| adapted(3.0, kl, 0.1)), [1.5, 3.0, 3.0, 3.0, 6.0]);
    assert_eq!([adapted(0.0, 1.0, 0.1), adapted(1e-4, 0.0, 0.1), adapted(1e6, 1.0, 0.1)], [1e-4, 1e-4, 1e6]);
}
