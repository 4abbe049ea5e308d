//! Using a trained policy.

use surefoot_env::{Rng, random};

use super::{Actor, Encoder, Policy, is_forbidden};
use crate::error::{Error, Result, refuse};
use crate::streams::Stream;

/// A policy with the buffers and the random stream to act. After its first call it allocates nothing.
///
/// Observations and actions are flat (see [`Space`](surefoot_env::Space)), one row or many.
#[derive(Clone)]
pub struct Predictor {
    policy: Policy,
    actor: Actor,
    rng: Rng,
    samples: Vec<f32>,
    actions: Vec<f32>,
}

impl Predictor {
    /// A predictor whose random stream follows from the seed that `policy` was trained with.
    pub fn new(policy: Policy) -> Self {
        let rng = random::stream(Stream::Prediction.seed(policy.description.seed));
        Self { policy, actor: Actor::default(), rng, samples: Vec::new(), actions: Vec::new() }
    }

    /// The policy.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Goes on with a later version of the same policy.
    pub fn follow(&mut self, policy: &Policy) {
        if policy.description != self.policy.description {
            self.actor = Actor::default();
        }
        self.policy.clone_from(policy);
    }

    /// The actions for `observations`, ready for an environment: the most likely ones, or samples.
    ///
    /// `masks` has, for each row, a flag per discrete action that says whether it is allowed.
    pub fn predict(
        &mut self,
        observations: &[f32],
        masks: Option<&[bool]>,
        deterministic: bool,
    ) -> Result<&[f32]> {
        let rows = self.policy.decide(&mut self.actor, observations, masks)?;
        let family = &self.policy.family;
        self.samples.resize(rows * family.action_width, 0.0);
        self.actions.resize(self.samples.len(), 0.0);
        for (row, sample) in self.samples.chunks_exact_mut(family.action_width).enumerate() {
            let distribution = self.actor.distributions.row(family, row);
            if deterministic { distribution.mode(sample) } else { distribution.sample(&mut self.rng, sample) }
        }
        self.policy.bounds.ready(&self.samples, &mut self.actions);
        Ok(&self.actions)
    }

    /// The log-probability of each row of `actions`. For real elements it is the density of the unclipped sample.
    pub fn log_prob(
        &mut self,
        observations: &[f32],
        actions: &[f32],
        masks: Option<&[bool]>,
    ) -> Result<Vec<f32>> {
        let rows = self.policy.decide(&mut self.actor, observations, masks)?;
        let (family, bounds) = (&self.policy.family, &self.policy.bounds);
        if actions.len() != rows * family.action_width {
            refuse!("there are {rows} observations but {} actions", actions.len() / family.action_width);
        }
        if let Some((row, fault)) = Encoder::dense(self.policy.action_space()).find_fault(actions) {
            refuse!("in action {row}, {fault}");
        }
        let log_volume = bounds.log_volume();
        let log_prob = |(row, sample)| match self.actor.distributions.row(family, row).log_prob(sample) {
            log_prob if is_forbidden(log_prob) => f32::NEG_INFINITY,
            log_prob => log_prob - log_volume,
        };
        Ok(bounds.samples(actions).chunks_exact(family.action_width).enumerate().map(log_prob).collect())
    }
}

impl Policy {
    /// Checks a caller's observations and masks, sets `actor`'s distributions, and returns the number of rows.
    pub(crate) fn decide(
        &self,
        actor: &mut Actor,
        observations: &[f32],
        masks: Option<&[bool]>,
    ) -> Result<usize> {
        let (family, width) = (&self.family, self.encoder.raw_width());
        if !observations.len().is_multiple_of(width) {
            refuse!("an observation has {width} values, and {} is no multiple of that", observations.len());
        }
        let rows = observations.len() / width;
        if let Some((row, fault)) = self.encoder.find_fault(observations) {
            refuse!("in observation {row}, {fault}");
        }
        actor.decide(self, observations, |outputs| {
            let Some(masks) = masks else { return Ok(()) };
            if masks.len() != rows * family.logits || family.logits == 0 {
                refuse!(
                    "the action masks have {} entries for {rows} × {} discrete actions",
                    masks.len(),
                    family.logits
                );
            }
            let mut rows = masks.chunks(family.logits).zip(outputs.chunks_mut(family.width));
            rows.try_for_each(|(mask, outputs)| family.apply_mask(mask, outputs).map_err(Error::Invalid))
        })?;
        Ok(rows)
    }
}
