//! The natural policy gradient (Kakade 2002, section 2), with the step length of Schulman et al. (2015, appendix C).

use surefoot_base::Result;
use surefoot_nn::{Buffer, conjugate_gradient, vector};

use super::objective::Unclipped;
use super::problem::Problem;
use super::rule::{UpdateRule, UpdateStats};
use super::surrogate::Score;
use crate::schedule::Scheduled;

/// A Fisher matrix from fewer states than this is too rough to be worth the saving.
const MIN_FISHER_STATES: usize = 256;
/// The log-ratio is not quite linear in a step's length, so a shortened step aims this far below its bound.
const LOG_RATIO_MARGIN: f64 = 0.8;

pub(crate) struct Natural {
    /// δ
    pub target_kl: Scheduled,
    pub fisher_fraction: f64,
    pub cg_steps: usize,
    pub cg_damping: f32,
    pub max_log_ratio: Option<f64>,
}

impl UpdateRule for Natural {
    fn update(&self, problem: &mut Problem) -> Result<UpdateStats> {
        let mut step = self.full_step(problem)?;
        Ok(match self.take_within_log_ratio(problem, &mut step)? {
            Some(score) => step.accept(score),
            None => step.reject(problem),
        })
    }
}

impl Natural {
    /// The step whose predicted KL is δ. Its length is not finite if the Fisher matrix has no curvature along it.
    pub(super) fn full_step(&self, problem: &mut Problem) -> Result<Step> {
        // 1. g is the gradient of the surrogate at θ_old.
        let (old_objective, g) = problem.surrogate_gradient(Unclipped);

        // 2. Solve (F + damping·I)x = g.
        let wanted = (self.fisher_fraction * problem.states().len() as f64).ceil() as usize;
        let states = problem.sample_states(wanted.max(MIN_FISHER_STATES));
        let mut fisher = problem.fisher(&states);
        let mut x = conjugate_gradient(&g, self.cg_steps, self.cg_damping, |v, product| {
            fisher.times(v).map(|result| product.copy_from_slice(result))
        })?;

        // 3. The length is √(2δ / xᵀFx). Only the direction of x matters, and its size may be extreme.
        let size = x.iter().fold(0.0, |size, value| value.abs().max(size));
        vector::scale(&mut x, size.recip());
        let curvature = vector::dot(&x, fisher.times(&x)?);
        let length = (2.0 * self.target_kl.at(problem.progress()) / curvature).sqrt();
        Ok(Step { old: Buffer::from_slice(problem.parameters()), old_objective, g, x, length })
    }

    /// Moves the policy to θ_old + length·x, and gives its score there if everything is finite.
    ///
    /// A mean over states would let a rare one become certain in one step, and then no gradient could undo that.
    /// So the step is shortened until no log-probability changes by more than `max_log_ratio`.
    pub(super) fn take_within_log_ratio(
        &self,
        problem: &mut Problem,
        step: &mut Step,
    ) -> Result<Option<Score>> {
        while step.is_possible() {
            problem.edit_parameters(|parameters| {
                parameters.copy_from_slice(&step.old);
                vector::add_scaled(parameters, step.length as f32, &step.x);
            });
            let (score, log_ratio) = problem.measure(Unclipped)?;
            match self.max_log_ratio {
                Some(most) if log_ratio > most => {
                    step.length *= (LOG_RATIO_MARGIN * most / log_ratio).max(0.1)
                }
                _ => {
                    let is_finite = problem.parameters().iter().all(|value| value.is_finite());
                    return Ok(
                        (is_finite && step.gain(score).is_finite() && score.kl.is_finite()).then_some(score)
                    );
                }
            }
        }
        Ok(None)
    }
}

/// A step from θ_old along the natural gradient x.
pub(super) struct Step {
    old: Buffer,
    old_objective: f64,
    g: Buffer,
    x: Buffer,
    pub length: f64,
}

impl Step {
    pub fn is_possible(&self) -> bool {
        self.length.is_normal()
    }

    /// How far the surrogate has risen at `score`.
    pub fn gain(&self, score: Score) -> f64 {
        score.objective - self.old_objective
    }

    pub fn accept(self, score: Score) -> UpdateStats {
        let (gain, expected_gain) = (self.gain(score), self.length * vector::dot(&self.g, &self.x));
        UpdateStats { gain: Some(gain), expected_gain: Some(expected_gain), ..self.stats(true, score.kl) }
    }

    /// Puts θ_old back, bit for bit.
    pub fn reject(self, problem: &mut Problem) -> UpdateStats {
        problem.edit_parameters(|parameters| parameters.copy_from_slice(&self.old));
        self.stats(false, 0.0)
    }

    fn stats(&self, accepted: bool, kl: f64) -> UpdateStats {
        let gradient_norm = Some(vector::dot(&self.g, &self.g).sqrt());
        UpdateStats { accepted: Some(accepted), kl: Some(kl), gradient_norm, ..UpdateStats::default() }
    }
}
