//! Using a trained policy.

use std::sync::atomic::{AtomicU64, Ordering};

use surefoot_base::{Result, refuse};
use surefoot_env::Rng;
use surefoot_env::random::{self, RngExt};

use super::inference::{InferenceThreads, Number, Scratch};
use super::{Actor, Encoder, Policy, is_forbidden};
use crate::streams::Stream;

/// A policy with the buffers and the random stream to act. It allocates only for a larger batch than it has seen.
///
/// Observations and actions are flat (see [`Space`](surefoot_env::Space)), one row or many. A large batch
/// is shared among the cores, which changes no result.
///
/// A clone has a random stream of its own, which follows from this one's seed and the number of earlier clones.
pub struct Predictor {
    policy: Policy,
    seed: u64,
    rng: Rng,
    clones: AtomicU64,
    threads: InferenceThreads,
    actions: Vec<f32>,
}

impl Clone for Predictor {
    fn clone(&self) -> Self {
        let index = self.clones.fetch_add(1, Ordering::Relaxed);
        Self::with_seed(self.policy.clone(), random::derive(self.seed, index))
    }
}

impl Predictor {
    /// A predictor whose random stream follows from the seed that `policy` was trained with.
    pub fn new(policy: Policy) -> Self {
        let seed = Stream::Prediction.seed(policy.description.seed);
        Self::with_seed(policy, seed)
    }

    /// A predictor whose random stream follows from `seed`.
    pub fn with_seed(policy: Policy, seed: u64) -> Self {
        let (rng, clones) = (random::stream(seed), AtomicU64::new(0));
        Self { policy, seed, rng, clones, threads: InferenceThreads::default(), actions: Vec::new() }
    }

    /// The seed of its random stream.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Starts the random stream that follows from `seed`.
    pub fn reseed(&mut self, seed: u64) {
        (self.seed, self.rng, self.clones) = (seed, random::stream(seed), AtomicU64::new(0));
    }

    /// The policy.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Goes on with a later version of the same policy.
    pub fn follow(&mut self, policy: &Policy) {
        if policy.description != self.policy.description {
            self.threads.forget();
        }
        self.policy.clone_from(policy);
    }

    /// The actions for `observations`, ready for an environment: the most likely ones, or samples.
    ///
    /// `masks` has, for each row, a flag per discrete action that says whether it is allowed. `None` allows
    /// all, which is seldom right for a policy that [needs masks](Policy::needs_masks). A mask in the observation
    /// holds either way.
    pub fn predict<T: Number>(
        &mut self,
        observations: &[T],
        masks: Option<&[bool]>,
        deterministic: bool,
    ) -> Result<&[f32]> {
        let (policy, layout) = (&self.policy, &*self.policy.layout);
        self.actions.resize(policy.count_rows(observations.len(), masks)? * layout.action_width, 0.0);
        let seed = (!deterministic).then(|| self.rng.random());
        self.threads.each_tile(
            policy,
            observations,
            masks,
            &mut self.actions,
            |scratch, first, actions| {
                let Scratch { actor: Actor { outputs, distributions, .. }, samples, .. } = scratch;
                samples.resize(actions.len(), 0.0);
                let rows = samples.chunks_exact_mut(layout.action_width).enumerate();
                if let Some(seed) = seed {
                    let mut rng = random::stream(random::derive(seed, first as u64));
                    distributions.set(layout, outputs);
                    rows.for_each(|(row, sample)| distributions.row(layout, row).sample(&mut rng, sample));
                } else {
                    // So that a later call for samples need not allocate.
                    distributions.resize(outputs.len());
                    rows.for_each(|(row, sample)| layout.view().mode(&outputs[row * layout.width..], sample));
                }
                policy.bounds.ready(samples, actions);
            },
        )?;
        Ok(&self.actions)
    }

    /// The log-probability of each row of `actions`. For real elements it is the density of the unclipped sample.
    pub fn log_prob<T: Number>(
        &mut self,
        observations: &[T],
        actions: &[f32],
        masks: Option<&[bool]>,
    ) -> Result<Vec<f32>> {
        let (policy, layout) = (&self.policy, &*self.policy.layout);
        let (rows, width) = (policy.count_rows(observations.len(), masks)?, layout.action_width);
        if actions.len() != rows * width {
            refuse!("there are {rows} observations but {} actions", actions.len() / width);
        }
        if let Some((row, fault)) = Encoder::dense(policy.action_space()).find_fault(actions) {
            refuse!("in action {row}, {fault}");
        }
        let (samples, log_volume) = (policy.bounds.samples(actions), policy.bounds.log_volume());
        let mut log_probs = vec![0.0; rows];
        self.threads.each_tile(
            policy,
            observations,
            masks,
            &mut log_probs,
            |Scratch { actor, .. }, first, log_probs| {
                actor.distributions.set(layout, &actor.outputs);
                for (row, result) in log_probs.iter_mut().enumerate() {
                    let log_prob =
                        actor.distributions.row(layout, row).log_prob(&samples[(first + row) * width..]);
                    *result = if is_forbidden(log_prob) { f32::NEG_INFINITY } else { log_prob - log_volume };
                }
            },
        )?;
        Ok(log_probs)
    }
}
