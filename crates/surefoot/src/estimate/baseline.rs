//! Baselines other than the critic. Each is fitted only on earlier batches, so it adds no bias.

use std::sync::Arc;

use surefoot_env::EnvError;
use surefoot_nn::{Batch, Buffer, Model, Passes, Team, vector};

use crate::collect::Rollout;
use crate::error::{Error, Result};
use crate::policy::{Architecture, Encoder, Head, MAX_PARAMETERS, Policy};
use crate::update::conjugate_gradient;

/// The user's own baseline f(s), of a flat raw observation.
pub type BaselineFunction = Arc<dyn Fn(&[f32]) -> Result<f64, EnvError> + Send + Sync>;

pub(super) fn user_values(
    function: &BaselineFunction,
    policy: &Policy,
    rollout: &Rollout,
) -> Result<Vec<f32>> {
    let value = |observation: &[f32]| match function(observation)? as f32 {
        value if value.is_finite() => Ok(value),
        value => {
            Err(Error::Env(format!("the baseline of {observation:?} is {value}, and must be finite").into()))
        }
    };
    let rows = rollout.observations.chunks(policy.encoder.stored_width());
    rows.map(|stored| value(&policy.observations(stored))).collect()
}

/// Episode steps at which the features of time are half way to their limit.
const TIME_SCALES: [f32; 4] = [4.0, 32.0, 256.0, 2048.0];
const FIT_STEPS: usize = 40;
/// Keeps features that a batch never shows where they were.
const RIDGE: f32 = 1e-5;

/// Least squares on the policy's features of the state. Plain observations gain their squares and the time.
#[derive(Clone)]
pub(crate) struct LinearBaseline {
    pub model: Box<dyn Model>,
}

impl LinearBaseline {
    pub fn new(policy: &Policy) -> Result<Self> {
        let own = policy.encoder.user_features().map(|_| Encoder::dense(policy.observation_space()));
        let encoder = own.as_ref().unwrap_or(&policy.encoder);
        let extra = if encoder.is_dense() { encoder.width + TIME_SCALES.len() } else { 0 };
        Ok(Self {
            model: Architecture::Linear.model(
                encoder,
                extra,
                Head { outputs: 1, ..Head::default() },
                MAX_PARAMETERS,
            )?,
        })
    }

    fn features(policy: &Policy, rollout: &Rollout) -> Result<Vec<f32>> {
        let own = policy.encoder.user_features().map(|_| Encoder::dense(policy.observation_space()));
        let (encoder, mut inputs) = (own.as_ref().unwrap_or(&policy.encoder), Vec::new());
        encoder.encode(&rollout.observations, &mut inputs)?;
        if !encoder.is_dense() {
            return Ok(inputs);
        }
        let mut features = Vec::new();
        for (state, step) in inputs.chunks(encoder.width).zip(rollout.episode_steps()) {
            features.extend(state.iter().flat_map(|&value| [value, value * value]));
            features.extend(TIME_SCALES.map(|scale| step as f32 / (step as f32 + scale)));
        }
        Ok(features)
    }

    pub(super) fn values(&self, team: &mut Team, policy: &Policy, rollout: &Rollout) -> Result<Vec<f32>> {
        let mut values = vec![0.0; rollout.rows()];
        Passes::outputs(team, &*self.model, &Self::features(policy, rollout)?, &mut values);
        Ok(values)
    }

    /// Solves the normal equations XᵀX·Δ = Xᵀ(residuals) for the change of weights.
    pub fn fit(
        &mut self,
        team: &mut Team,
        policy: &Policy,
        rollout: &Rollout,
        targets: &[f32],
    ) -> Result<()> {
        let (inputs, rows): (_, Vec<u32>) =
            (Self::features(policy, rollout)?, (0..targets.len() as u32).collect());
        let (batch, mut passes) = (Batch { inputs: &inputs, rows: &rows }, Passes::<()>::default());
        let share = (targets.len() as f32).recip();
        passes.differentiate(team, &*self.model, batch, |_, tile| {
            for ((slope, output), &row) in tile.cotangent.iter_mut().zip(tile.outputs).zip(tile.rows) {
                *slope = share * (targets[row as usize] - output);
            }
            [0.0; 2]
        });
        let residuals = Buffer::from_slice(passes.gradient());
        let change = conjugate_gradient(&residuals, FIT_STEPS, RIDGE, |direction, product| {
            passes.metric_product(team, &*self.model, batch, direction, |tile| {
                tile.cotangent
                    .iter_mut()
                    .zip(tile.outputs)
                    .for_each(|(product, output)| *product = share * output);
            });
            product.copy_from_slice(passes.gradient());
            Ok(())
        })?;
        if change.iter().all(|value| value.is_finite()) {
            self.model.edit(&mut |weights| vector::add_scaled(weights, 1.0, &change));
        }
        Ok(())
    }
}
