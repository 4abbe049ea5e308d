//! Measuring the sampled gradient estimators against the exact gradient of a finite MDP.
//!
//! The estimates come from the code that trains, with a tabular softmax policy held still.

mod curve;
mod estimators;
mod measure;
mod plot;

use std::fmt;

pub use curve::Curve;
pub use measure::Measurement;
use serde::Serialize;
use surefoot_nn::ThreadPool;

use surefoot_base::Watch;
use surefoot_base::{Result, refuse};
use surefoot_mdp::FiniteMdp;

/// What to analyse.
#[derive(Clone, Debug)]
pub struct AnalyzeOptions {
    /// The policy's logits, `[S, A]`; by default zeros.
    pub logits: Option<Vec<f64>>,
    /// The environment steps for each estimator. It gets at least 256 episodes, however long they are.
    pub steps: u64,
    /// Fixes the samples.
    pub seed: u64,
}

impl Default for AnalyzeOptions {
    fn default() -> Self {
        Self { logits: None, steps: 2_000_000, seed: 0 }
    }
}

/// How good each estimator is at one policy, and how far the surrogate can be trusted from there.
#[derive(Clone, Debug, Serialize)]
pub struct Analysis {
    /// The policy's exact value J.
    pub value: f64,
    /// The exact ∇J, `[S, A]`.
    pub gradient: Vec<f64>,
    /// One measurement per estimator.
    pub estimators: Vec<Measurement>,
    /// The estimator with the least [`Measurement::cost`] among those that are unbiased in theory.
    pub recommended: &'static str,
    /// The value, the surrogate and the lower bound on the way to the greedy policy.
    pub curve: Curve,
}

/// Measures every estimator on `mdp`.
pub fn analyze(mdp: &FiniteMdp, options: &AnalyzeOptions, watch: &dyn Watch) -> Result<Analysis> {
    let logits = options.logits.clone().unwrap_or_else(|| vec![0.0; mdp.n_states() * mdp.n_actions()]);
    let exact = mdp.evaluate(&mdp.softmax(&logits)?)?;
    let gradient = exact.gradient();
    if gradient.iter().all(|&slope| slope == 0.0) {
        refuse!("the exact gradient is zero at this policy, so there is nothing to measure errors against");
    }
    let subject = measure::Subject { mdp, logits: &logits, exact: &exact, gradient: &gradient, options };
    let mut jobs: Vec<_> = estimators::all(mdp).into_iter().map(|estimator| (estimator, None)).collect();
    let threads = surefoot_base::cores().min(jobs.len());
    ThreadPool::new(threads)
        .team()
        .for_each(&mut jobs, |_, (estimator, result)| *result = Some(subject.measure(estimator, watch)));
    let estimators = jobs.into_iter().filter_map(|(_, result)| result).collect::<Result<Vec<_>>>()?;
    let sound = estimators.iter().filter(|estimator| estimator.unbiased_in_theory);
    let recommended = sound.min_by(|a, b| a.cost.total_cmp(&b.cost)).map_or("", |best| best.name);
    Ok(Analysis {
        value: exact.value,
        curve: Curve::new(mdp, &exact, watch)?,
        gradient,
        estimators,
        recommended,
    })
}

impl fmt::Display for Analysis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            f,
            "The policy's value is {:.6}, and its gradient has the length {:.4e}.\n",
            self.value,
            measure::norm(&self.gradient)
        )?;
        writeln!(
            f,
            "{:42}{:>20}  {:9}{:>23}{:>13}",
            "estimator", "error ± s.e.", "bias", "variance ± s.e.", "steps to 10%"
        )?;
        for Measurement {
            name,
            error,
            standard_error,
            variance,
            variance_error,
            cost,
            biased,
            unbiased_in_theory,
            ..
        } in &self.estimators
        {
            let verdict = match (biased, unbiased_in_theory) {
                (true, _) => "seen",
                (false, true) => "none",
                (false, false) => "possible",
            };
            let error = format!("{:.2}% ± {:.2}%", 100.0 * error, 100.0 * standard_error);
            writeln!(
                f,
                "{name:42}{error:>20}  {verdict:9}{:>23}{cost:>13.2e}",
                format!("{variance:.3e} ± {variance_error:.1e}")
            )?;
        }
        writeln!(
            f,
            "\nErrors are shares of the gradient's length, and a bias is seen beyond 4 standard errors. The variance is"
        )?;
        writeln!(
            f,
            "that of one episode. The last column is the steps that bring the noise down to 10% of that length."
        )?;
        write!(f, "\nCheapest without bias: {}", self.recommended)
    }
}
