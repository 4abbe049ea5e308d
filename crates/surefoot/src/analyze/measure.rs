//! Sampling one estimator many times.

use std::sync::Arc;

use serde::Serialize;
use serde_json::json;
use surefoot_base::{Result, Watch};
use surefoot_mdp::{Evaluation, FiniteMdp};
use surefoot_settings::{Algorithm, Baseline, Overrides, Target};

use super::AnalyzeOptions;
use super::estimators::Candidate;
use crate::UserCode;
use crate::agent::Agent;
use crate::environment::Environment;
use crate::estimate::BaselineFunction;

const EPISODES_PER_BATCH: usize = 8;
const MIN_BATCHES: usize = 32;
/// Batches on which fitted baselines settle before the measuring starts.
const SETTLING_BATCHES: usize = 8;
/// An episode that could go on is cut where later rewards weigh less than this.
const NEGLIGIBLE_DISCOUNT: f64 = 1e-5;
/// About this many states of an episode get branches.
const VINE_STATES: f64 = 8.0;

/// What was seen of one estimator. Errors are shares of the exact gradient's length.
#[derive(Clone, Debug, Serialize)]
pub struct Measurement {
    /// The estimator.
    pub name: &'static str,
    /// The settings that train with it, beside `policy = "tabular"`.
    pub settings: Overrides,
    /// Whether its expectation is the exact gradient on this MDP.
    pub unbiased_in_theory: bool,
    /// Whether the error is more than four standard errors.
    pub biased: bool,
    /// The length of the mean estimate's error.
    pub error: f64,
    /// The length that noise alone would give that error.
    pub standard_error: f64,
    /// The variance of one episode's estimate, summed over the parameters, in the gradient's own units.
    pub variance: f64,
    /// The standard error of that variance.
    pub variance_error: f64,
    /// The environment steps that bring the standard error down to 10%.
    pub cost: f64,
    /// The episodes sampled.
    pub episodes: usize,
    /// The steps that they took, branches included.
    pub steps: u64,
    /// The mean estimate, `[S, A]`.
    pub mean: Vec<f64>,
    /// The standard error of each of its elements.
    pub standard_errors: Vec<f64>,
}

pub(super) fn norm(values: &[f64]) -> f64 {
    values.iter().map(|value| value * value).sum::<f64>().sqrt()
}

/// The MDP and the policy under study.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub mdp: &'a FiniteMdp,
    pub logits: &'a [f64],
    pub exact: &'a Evaluation,
    pub gradient: &'a [f64],
    pub options: &'a AnalyzeOptions,
}

impl Subject<'_> {
    pub fn measure(self, candidate: &Candidate, watch: &dyn Watch) -> Result<Measurement> {
        let settings = self.settings(candidate);
        let mut agent = self.agent(candidate, &settings)?;
        for _ in 0..SETTLING_BATCHES {
            agent.sample_gradient(watch)?;
        }
        let start = agent.steps();
        // Welford's running mean and scatter, and each batch's share of the total scatter.
        let (mut mean, mut scatter, mut shares) =
            (vec![0.0; self.gradient.len()], vec![0.0; self.gradient.len()], Vec::new());
        while shares.len() < MIN_BATCHES || agent.steps() - start < self.options.steps {
            let (count, mut share) = (shares.len() as f64 + 1.0, 0.0);
            for ((mean, scatter), estimate) in
                mean.iter_mut().zip(&mut scatter).zip(agent.sample_gradient(watch)?)
            {
                let gap = f64::from(estimate) - *mean;
                *mean += gap / count;
                *scatter += gap * gap * (count - 1.0) / count;
                share += gap * gap * (count - 1.0) / count;
            }
            shares.push(share);
        }
        let (batches, steps, length) = (shares.len() as f64, agent.steps() - start, norm(self.gradient));
        let standard_errors: Vec<f64> =
            scatter.iter().map(|scatter| (scatter / (batches - 1.0) / batches).sqrt()).collect();
        let errors: Vec<f64> = mean.iter().zip(self.gradient).map(|(mean, exact)| mean - exact).collect();
        let (error, standard_error) = (norm(&errors) / length, norm(&standard_errors) / length);
        let batch_variance = shares.iter().sum::<f64>() / (batches - 1.0);
        let deviations: Vec<f64> = shares[1..].iter().map(|share| share - batch_variance).collect();
        Ok(Measurement {
            name: candidate.name,
            settings,
            unbiased_in_theory: candidate.unbiased,
            // An estimator without noise still has rounding errors.
            biased: error > 4.0 * standard_error + 1e-4,
            error,
            standard_error,
            variance: batch_variance * EPISODES_PER_BATCH as f64,
            variance_error: norm(&deviations) / (batches - 1.0) * EPISODES_PER_BATCH as f64,
            cost: steps as f64 * (standard_error / 0.1).powi(2),
            episodes: shares.len() * EPISODES_PER_BATCH,
            steps,
            mean,
            standard_errors,
        })
    }

    fn settings(self, candidate: &Candidate) -> Overrides {
        let mut settings = candidate.settings.as_object().cloned().unwrap_or_default();
        if settings["target"] != "trajectory" {
            settings.entry("discount_gradient").or_insert(true.into());
        }
        if settings.contains_key("sampling") {
            let typical_length: f64 = self.exact.visits.iter().sum();
            settings.insert("vine_fraction".into(), (VINE_STATES / typical_length).min(1.0).into());
        }
        settings
    }

    fn agent(self, candidate: &Candidate, settings: &Overrides) -> Result<Agent> {
        let cut = (NEGLIGIBLE_DISCOUNT.ln() / self.mdp.gamma().ln()).ceil().clamp(1.0, 1e6) as usize;
        let mut overrides = settings.clone();
        let fixed = [
            ("policy", json!("tabular")),
            ("seed", json!(self.options.seed)),
            ("threads", json!(1)),
            ("n_envs", json!(EPISODES_PER_BATCH)),
            ("n_episodes", json!(1)),
            ("max_episode_steps", json!(self.mdp.horizon().unwrap_or(cut))),
        ];
        overrides.extend(fixed.map(|(name, value)| (name.into(), value)));
        let env = Environment::from(self.mdp.clone());
        let (settings, v) = (env.settings(Algorithm::PolicyGradient, &overrides)?, self.exact.v.clone());
        let exact_v: BaselineFunction = Arc::new(move |state| Ok(v[state[0] as usize]));
        let code = UserCode {
            baseline: (settings.baseline == Baseline::User).then_some(exact_v),
            ..UserCode::default()
        };
        let mut agent = Agent::with_code(env, settings, code, &())?;
        let narrow = |values: &[f64]| values.iter().map(|&value| value as f32).collect::<Vec<_>>();
        agent.set_parameters(&narrow(self.logits))?;
        if candidate.exact_critic {
            agent.set_critic(&narrow(if agent.settings().target == Target::Q {
                &self.exact.q
            } else {
                &self.exact.v
            }));
        }
        Ok(agent)
    }
}
