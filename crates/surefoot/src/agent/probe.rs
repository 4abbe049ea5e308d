//! Sampling gradients without following them, for [`analyze`](crate::analyze).

use surefoot_nn::Passes;

use super::Agent;
use crate::error::Result;
use crate::update::Surrogate;
use crate::watch::Watch;

impl Agent {
    /// Replaces the critic's parameters.
    pub(crate) fn set_critic(&mut self, values: &[f32]) {
        if let Some(network) = self.learner.critic_network() {
            network.model.set_parameters(&network.model.import(values));
        }
    }

    /// One batch's estimate of ∇J. The policy and the critic stay as they are, and other baselines are refitted.
    pub(crate) fn sample_gradient(&mut self, watch: &dyn Watch) -> Result<Vec<f32>> {
        self.fill_batch(self.plan, watch)?;
        let (team, policy, samples) = (&mut self.pool.team(), &self.learner.policy, &self.batch.samples);
        let (mut passes, scale) = (Passes::default(), -samples.gradient_scale);
        Surrogate::plain(samples, &policy.family).differentiate(
            team,
            &mut passes,
            &*policy.model,
            &samples.states,
            scale,
        );
        let gradient = policy.model.export(passes.gradient());
        self.learner.track_targets(&self.settings, samples);
        self.learner.absorb(team, &self.settings, &self.batch.rollout, samples, &mut Vec::new())?;
        self.learner.ledger.iteration += 1;
        Ok(gradient)
    }
}
