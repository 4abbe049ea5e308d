//! A baseline that is linear in fixed features, fitted by least squares.

use surefoot_base::{Error, Result};
use surefoot_nn::{Buffer, Model, Passes, RowWidth, Rows, Selection, Team, conjugate_gradient, vector};

use crate::collect::Rollout;
use crate::policy::{Architecture, Encoder, Head, MAX_PARAMETERS, Policy};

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
        let extra = if encoder.is_dense() { encoder.width.floats + TIME_SCALES.len() } else { 0 };
        Ok(Self {
            model: Architecture::Linear.model(
                encoder,
                extra,
                Head { outputs: 1, ..Head::default() },
                MAX_PARAMETERS,
            )?,
        })
    }

    fn features(policy: &Policy, rollout: &Rollout) -> Result<Rows> {
        let own = policy.encoder.user_features().map(|_| Encoder::dense(policy.observation_space()));
        let (encoder, mut inputs) = (own.as_ref().unwrap_or(&policy.encoder), Rows::default());
        encoder.encode(&mut Team::default(), rollout.observations.view(), &mut inputs)?;
        if !encoder.is_dense() {
            return Ok(inputs);
        }
        let mut features = Vec::new();
        for (state, step) in inputs.floats.chunks(encoder.width.floats).zip(rollout.episode_steps()) {
            features.extend(state.iter().flat_map(|&value| [value, value * value]));
            features.extend(TIME_SCALES.map(|scale| step as f32 / (step as f32 + scale)));
        }
        Ok(Rows {
            width: RowWidth::of_floats(2 * encoder.width.floats + TIME_SCALES.len()),
            floats: features,
            ..inputs
        })
    }

    pub(super) fn values(&self, team: &mut Team, policy: &Policy, rollout: &Rollout) -> Result<Vec<f32>> {
        let mut values = vec![0.0; rollout.rows()];
        Passes::outputs(team, &*self.model, Self::features(policy, rollout)?.view(), &mut values);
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
        let (batch, mut passes) = (Selection { inputs: inputs.view(), rows: &rows }, Passes::<()>::default());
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
            Ok::<_, Error>(())
        })?;
        if change.iter().all(|value| value.is_finite()) {
            self.model.edit(&mut |weights| vector::add_scaled(weights, 1.0, &change));
        }
        Ok(())
    }
}
