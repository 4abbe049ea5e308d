//! Asking the critic.

use surefoot_base::{Result, refuse};
use surefoot_env::random;
use surefoot_nn::{Rows, Team};

use crate::estimate::{Critic, CriticForm, with_offset};
use crate::policy::{Number, Policy};

/// A critic's estimates for raw observations, in the environment's reward units.
#[derive(Clone)]
pub struct ValueFunction {
    pub(super) critic: Critic,
    pub(super) policy: Policy,
    /// What the critic leaves out of every value.
    pub(super) offset: f64,
}

impl ValueFunction {
    /// The policy whose observations it reads.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    fn checked<T: Number>(&self, observations: &[T]) -> Result<Vec<f32>> {
        self.policy.count_rows(observations.len(), None)?;
        let floats = self.policy.relative(observations, &mut Vec::new()).to_vec();
        self.policy.check_observations(&floats, 0).map(|()| floats)
    }

    /// V of each row of `observations`. For a Q critic it is the mean of Q under the policy.
    pub fn values<T: Number>(&self, observations: &[T]) -> Result<Vec<f32>> {
        let observations = &self.checked(observations)?;
        let values = self.critic.values_of(
            &mut Team::default(),
            &self.policy,
            self.policy.encoder.stored(observations, &mut Rows::default()),
            |_| (),
            &mut random::stream(0),
        );
        values.map(|values| with_offset(values, self.offset))
    }

    /// Q of every action for each row of `observations`, if this is a Q critic over a `Discrete` space.
    pub fn action_values<T: Number>(&self, observations: &[T]) -> Result<Vec<f32>> {
        if self.critic.form != CriticForm::PerAction {
            refuse!("action values need target=\"q\" and a Discrete action space");
        }
        let observations = &self.checked(observations)?;
        let (mut buffer, mut shared) = (Rows::default(), Rows::default());
        let stored = self.policy.encoder.stored(observations, &mut buffer);
        self.policy.encoder.encode(&mut Team::default(), stored, &mut shared)?;
        let values = self.critic.outputs(
            &mut Team::default(),
            &self.policy,
            self.critic.encode(stored)?.unwrap_or(shared).view(),
        );
        values.map(|values| with_offset(values, self.offset))
    }

    /// The parameters of the critic's own network, tensor after tensor; none if it shares the policy's.
    pub fn parameters(&self) -> Vec<f32> {
        self.critic.model().map_or_else(Vec::new, |model| model.export(model.parameters()))
    }
}
