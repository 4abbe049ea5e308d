//! What is subtracted from a target (Sutton and Barto 2018, eq. 13.10). It is fitted only on earlier batches, so it adds no bias.

use std::sync::Arc;

use surefoot_base::{Error, Result};
use surefoot_env::EnvError;
use surefoot_nn::Team;

use super::values::Values;
use crate::collect::Rollout;
use crate::policy::Policy;

/// The user's own baseline f(s), of a flat raw observation.
pub type BaselineFunction = Arc<dyn Fn(&[f32]) -> Result<f64, EnvError> + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Baseline {
    None,
    /// The running mean of earlier targets.
    Mean,
    Linear,
    /// The critic's V(s).
    Value,
    User(BaselineFunction),
}

impl Baseline {
    /// The baseline of each row of `rollout`, given what the critic says of them.
    pub(super) fn of(
        &self,
        team: &mut Team,
        policy: &Policy,
        values: &Values,
        rollout: &Rollout,
        state_values: Vec<f32>,
    ) -> Result<Vec<f32>> {
        match self {
            Self::None => Ok(vec![0.0; rollout.rows()]),
            Self::Mean => Ok(vec![values.statistics.targets.mean as f32; rollout.rows()]),
            Self::Linear => values
                .linear_baseline
                .as_ref()
                .expect("the same setting makes it")
                .values(team, policy, rollout),
            Self::Value => Ok(state_values),
            Self::User(function) => user_values(function, policy, rollout),
        }
    }
}

fn user_values(function: &BaselineFunction, policy: &Policy, rollout: &Rollout) -> Result<Vec<f32>> {
    let value = |observation: &[f32]| match function(observation)? as f32 {
        value if value.is_finite() => Ok(value),
        value => {
            Err(Error::Env(format!("the baseline of {observation:?} is {value}, and must be finite").into()))
        }
    };
    (0..rollout.rows()).map(|row| value(&policy.observations(rollout.observations.view().row(row)))).collect()
}
