//! Sampling gradients without following them, for [`analyze`](crate::analyze).

use surefoot_base::{Result, Watch};
use surefoot_nn::Passes;

use super::Agent;
use crate::update::Surrogate;

impl Agent {
    /// Replaces the critic's parameters.
    pub(crate) fn set_critic(&mut self, values: &[f32]) {
        if let Some(network) = self.learner.values.critic_network() {
            network.model.set_parameters(&network.model.import(values));
        }
    }

    /// One batch's estimate of ∇J. The policy and the critic stay as they are, and other baselines are refitted.
    pub(crate) fn sample_gradient(&mut self, watch: &dyn Watch) -> Result<Vec<f32>> {
        self.collect_and_estimate(self.parts.plan, watch)?;
        let (team, policy, samples) = (&mut self.pool.team(), &self.learner.policy, &self.batch.samples);
        let (mut passes, scale) = (Passes::default(), -samples.gradient_scale);
        Surrogate::plain(samples).differentiate(team, &mut passes, policy, &samples.states, scale);
        let gradient = policy.model.export(passes.gradient());
        self.parts.track_targets(&mut self.learner, samples);
        self.parts.finish_update(team, &mut self.learner, &self.batch.rollout, samples, &mut Vec::new())?;
        self.learner.progress.iteration += 1;
        Ok(gradient)
    }
}
