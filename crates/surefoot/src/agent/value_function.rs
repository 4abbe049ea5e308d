//! Asking the critic.

use surefoot_env::random;
use surefoot_nn::Team;

use crate::error::{Result, refuse};
use crate::estimate::{Critic, Form};
use crate::policy::Policy;

/// A critic's estimates for raw observations, in the environment's reward units.
#[derive(Clone)]
pub struct ValueFunction {
    pub(super) critic: Critic,
    pub(super) policy: Policy,
}

impl ValueFunction {
    fn check(&self, observations: &[f32]) -> Result<()> {
        self.policy.count_rows(observations.len(), None)?;
        self.policy.check_observations(observations, 0)
    }

    /// V of each row of `observations`. For a Q critic it is the mean of Q under the policy.
    pub fn values(&self, observations: &[f32]) -> Result<Vec<f32>> {
        self.check(observations)?;
        self.critic.values_of(
            &mut Team::default(),
            &self.policy,
            self.policy.encoder.stored(observations, &mut Vec::new()),
            |_| (),
            &mut random::stream(0),
        )
    }

    /// Q of every action for each row of `observations`, if this is a Q critic over a `Discrete` space.
    pub fn action_values(&self, observations: &[f32]) -> Result<Vec<f32>> {
        if self.critic.form != Form::PerAction {
            refuse!("action values need target=\"q\" and a Discrete action space");
        }
        self.check(observations)?;
        let (mut buffer, mut shared) = (Vec::new(), Vec::new());
        let stored = self.policy.encoder.stored(observations, &mut buffer);
        self.policy.encoder.encode(stored, &mut shared)?;
        self.critic.outputs(
            &mut Team::default(),
            &self.policy,
            &self.critic.encode(stored)?.unwrap_or(shared),
        )
    }

    /// The parameters of the critic's own network, tensor after tensor; none if it shares the policy's.
    pub fn parameters(&self) -> Vec<f32> {
        self.critic.model().map_or_else(Vec::new, |model| model.export(model.parameters()))
    }
}
