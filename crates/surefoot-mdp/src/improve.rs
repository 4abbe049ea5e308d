//! The loop that every method of policy improvement shares.

use std::str::FromStr;

use surefoot_base::{Error, Result, Watch, refuse, suggestion};

use crate::sampled_cpi::SampledCpi;
use crate::{Evaluation, FiniteMdp};

const MAX_ITERATIONS: usize = 10_000_000;
const MAX_SAMPLES: usize = 1_000_000_000;

/// A way to improve a tabular policy. Parse one from its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Gradient ascent on the logits.
    Gradient,
    /// The natural policy gradient.
    Npg,
    /// The natural gradient with a line search that keeps to the trust region.
    Trpo,
    /// Conservative policy iteration.
    Cpi,
    /// Minorise-maximise on the KL bound.
    Mm,
    /// Conservative policy iteration that sees only samples of the MDP.
    SampledCpi,
}

impl Method {
    /// Every method, with its name.
    pub const ALL: [(&str, Self); 6] = [
        ("gradient", Self::Gradient),
        ("npg", Self::Npg),
        ("trpo", Self::Trpo),
        ("cpi", Self::Cpi),
        ("mm", Self::Mm),
        ("sampled_cpi", Self::SampledCpi),
    ];
}

impl FromStr for Method {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = Self::ALL.map(|(name, _)| name);
        match known.iter().position(|known| known.eq_ignore_ascii_case(name)) {
            Some(index) => Ok(Self::ALL[index].1),
            None => refuse!("`{name}` is not a method ({}){}", known.join(", "), suggestion(name, known)),
        }
    }
}

/// The settings of [`FiniteMdp::improve`]. The defaults work on any scale of rewards.
#[derive(Clone, Debug)]
pub struct ImproveOptions {
    /// The policy to start from, `[S, A]`; uniform by default.
    pub policy: Option<Vec<f64>>,
    /// A fixed step size for `gradient`, in place of its line search.
    pub learning_rate: Option<f64>,
    /// The mean KL of a step of `npg` or `trpo`.
    pub target_kl: f64,
    /// The states in each of the two batches of a step of `sampled_cpi`.
    pub samples: usize,
    /// The seed of `sampled_cpi`.
    pub seed: u64,
}

impl Default for ImproveOptions {
    fn default() -> Self {
        Self { policy: None, learning_rate: None, target_kl: 0.01, samples: 2000, seed: 0 }
    }
}

impl ImproveOptions {
    fn check(&self) -> Result<()> {
        for (name, value) in [("learning_rate", self.learning_rate), ("target_kl", Some(self.target_kl))] {
            if let Some(value) = value.filter(|value| !(value.is_finite() && *value > 0.0)) {
                refuse!("`{name}` must be positive and finite, not {value:?}");
            }
        }
        if !(30..=MAX_SAMPLES).contains(&self.samples) {
            refuse!("`samples` must be from 30 to {MAX_SAMPLES}, not {}", self.samples);
        }
        Ok(())
    }
}

/// The course of a run.
#[derive(Clone, Debug)]
pub struct Improvement {
    /// The exact J at the start and after each iteration.
    pub values: Vec<f64>,
    /// For `cpi` and `mm`, `lower_bounds[i]` is the promise made for `values[i + 1]`. Empty otherwise.
    pub lower_bounds: Vec<f64>,
    /// The last policy, `[S, A]`.
    pub policy: Vec<f64>,
    /// The iteration at which the method found no step worth taking. Later values repeat the last.
    pub stopped_at: Option<usize>,
    /// The environment steps that `sampled_cpi` took.
    pub sampled_steps: u64,
}

impl FiniteMdp {
    /// Takes `iterations` steps of `method`.
    pub fn improve(
        &self,
        method: Method,
        iterations: usize,
        options: &ImproveOptions,
        watch: &dyn Watch,
    ) -> Result<Improvement> {
        options.check()?;
        if iterations > MAX_ITERATIONS {
            refuse!("`iterations` must be at most {MAX_ITERATIONS}, not {iterations}");
        }
        let mut current = self.evaluate(&options.policy.clone().unwrap_or_else(|| self.uniform_policy()))?;
        let (mut values, mut lower_bounds, mut stopped_at) = (vec![current.value], Vec::new(), None);
        let mut sampled = None;
        for iteration in 0..iterations {
            watch.check()?;
            let promise = |(policy, bound)| {
                lower_bounds.push(bound);
                policy
            };
            let evaluate = |policy: Option<Vec<f64>>| policy.map(|policy| self.evaluate(&policy)).transpose();
            let next: Option<Evaluation> = match method {
                Method::Gradient => current.gradient_step(options.learning_rate, watch),
                Method::Npg => evaluate(current.natural_step(options.target_kl)),
                Method::Trpo => evaluate(current.trust_region_step(options.target_kl)),
                Method::Cpi => evaluate(current.conservative_step().map(promise)),
                Method::Mm => evaluate(current.minorise_step(watch)?.map(promise)),
                Method::SampledCpi => {
                    let learner = sampled
                        .get_or_insert_with(|| SampledCpi::new(self, options.samples, options.seed, watch));
                    evaluate(learner.step(&current.policy)?)
                }
            }?;
            let Some(next) = next else {
                stopped_at = Some(iteration);
                break;
            };
            values.push(next.value);
            current = next;
        }
        values.resize(iterations + 1, current.value);
        if matches!(method, Method::Cpi | Method::Mm) {
            lower_bounds.resize(iterations, current.value);
        }
        let sampled_steps = sampled.map_or(0, |learner| learner.steps);
        Ok(Improvement { values, lower_bounds, policy: current.policy, stopped_at, sampled_steps })
    }
}
