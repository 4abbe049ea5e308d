//! The learned value function: V(s), or Q(s, a).

use surefoot_base::Result;
use surefoot_env::{Element, Rng};
use surefoot_nn::{Model, Optimizer, Passes, RowWidth, Rows, RowsRef, Team};

use super::samples::Samples;
use super::value_scale::ValueScale;
use crate::policy::{Distributions, Encoder, Policy, check_passes};

/// Samples for the mean of Q over actions that cannot be listed.
const ACTION_SAMPLES: usize = 4;
/// The rows whose mean error is taken at face value.
const TRUSTED_ROWS: f64 = 2048.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CriticForm {
    /// V(s)
    State,
    /// Q(s, ·), an output per action
    PerAction,
    /// Q(s, a), with the action among the inputs
    OfAction,
}

/// A model of values, on a `scale` that follows the targets. It starts at exactly zero, which suits rewards of any size.
#[derive(Clone)]
pub(crate) struct Critic {
    pub form: CriticForm,
    /// Its own view of observations, where the policy's will not do.
    pub encoder: Option<Encoder>,
    /// Without one, the value is an output of the policy's network.
    pub network: Option<ValueNetwork>,
    pub scale: ValueScale,
}

#[derive(Clone)]
pub(crate) struct ValueNetwork {
    pub model: Box<dyn Model>,
    pub optimizer: Optimizer,
}

impl ValueNetwork {
    /// One step of its optimiser along `gradient` times `factor`.
    pub fn step(&mut self, team: &mut Team, gradient: &[f32], factor: f32, rate: f32) {
        self.optimizer.step(team, &mut *self.model, gradient, factor, rate);
    }
}

impl Critic {
    pub fn model(&self) -> Option<&dyn Model> {
        self.network.as_ref().map(|network| &*network.model)
    }

    /// Changes the scale without changing any value (van Hasselt et al. 2016, Proposition 1).
    pub fn rescale(&mut self, policy: &mut Policy, scale: ValueScale) {
        let (factor, shift) = (self.scale.unit / scale.unit, (self.scale.origin - scale.origin) / scale.unit);
        if factor.is_finite() && shift.is_finite() && self.rescale_outputs(policy, factor, shift) {
            self.scale = scale;
        }
    }

    /// Makes every value zero again. The hidden layers keep what they have learned.
    pub fn reset(&mut self, policy: &mut Policy) {
        if self.rescale_outputs(policy, 0.0, 0.0) {
            self.scale = ValueScale::default();
        }
    }

    fn rescale_outputs(&mut self, policy: &mut Policy, factor: f32, shift: f32) -> bool {
        match &mut self.network {
            Some(network) => network.model.rescale_outputs(0, factor, shift),
            None => policy.model.rescale_outputs(policy.layout.value_column(), factor, shift),
        }
    }

    /// Shifts every value by the mean error on `samples`, as far as that error is common to them all.
    ///
    /// Gradient steps are slow to follow values that drift together, above all where states look alike.
    pub fn recentre(&mut self, samples: &Samples) {
        let errors =
            samples.targets.iter().zip(&samples.values).map(|(target, value)| f64::from(target - value));
        let (sum, squares) =
            errors.fold((0.0, 0.0), |(sum, squares), error| (sum + error, squares + error * error));
        let rows = samples.targets.len() as f64;
        let common_share = sum * sum / rows / squares;
        let shift = (common_share * sum / rows.max(TRUSTED_ROWS)) as f32;
        if shift.is_finite() {
            self.scale.origin += shift;
        }
    }

    /// The states as the critic sees them, if that is not as the policy does.
    pub fn encode(&self, observations: RowsRef) -> Result<Option<Rows>> {
        let Some(encoder) = &self.encoder else { return Ok(None) };
        let mut inputs = Rows::default();
        encoder.encode(&mut Team::default(), observations, &mut inputs)?;
        Ok(Some(inputs))
    }

    /// The critic's outputs in the environment's units.
    pub fn outputs(&self, team: &mut Team, policy: &Policy, inputs: RowsRef) -> Result<Vec<f32>> {
        let model = self.model().unwrap_or(&*policy.model);
        let mut outputs = vec![0.0; inputs.count() * model.outputs()];
        Passes::outputs(team, model, inputs, &mut outputs);
        check_passes(model)?;
        Ok(self
            .shared_values(policy, &outputs)
            .unwrap_or_else(|| outputs.iter().map(|&output| self.scale.value(output)).collect()))
    }

    /// The values among rows of the policy's `outputs`, if that is where they are.
    pub fn shared_values(&self, policy: &Policy, outputs: &[f32]) -> Option<Vec<f32>> {
        let value = |row: &[f32]| self.scale.value(row[policy.layout.value_column()]);
        self.network.is_none().then(|| outputs.chunks(policy.layout.width).map(value).collect())
    }

    /// The inputs of a [`CriticForm::OfAction`] critic: each row of `states` followed by its action.
    pub fn with_actions(&self, policy: &Policy, states: RowsRef, actions: &[f32]) -> Rows {
        let (elements, layout) = (policy.action_space().elements(), &policy.layout);
        let width =
            RowWidth { floats: states.width.floats + layout.logits + layout.gaussians(), ..states.width };
        let mut inputs = Vec::with_capacity(states.count() * width.floats);
        for (row, action) in actions.chunks(layout.action_width).enumerate() {
            inputs.extend_from_slice(states.row(row).floats);
            for (slot, (element, &value)) in elements.iter().zip(action).enumerate() {
                match *element {
                    Element::Choice(count) => {
                        inputs.extend((0..count).map(|index| f32::from(index == value as usize)))
                    }
                    Element::Real { .. } => inputs.push(policy.bounds.effective(slot, value)),
                }
            }
        }
        Rows { width, pixels: states.pixels.into(), floats: inputs }
    }

    /// V of each row of `states`. For Q that is its mean under `distributions`.
    pub fn values(
        &self,
        team: &mut Team,
        policy: &Policy,
        states: RowsRef,
        distributions: &Distributions,
        rng: &mut Rng,
    ) -> Result<Vec<f32>> {
        let layout = &policy.layout;
        Ok(match self.form {
            CriticForm::State => self.outputs(team, policy, states)?,
            CriticForm::PerAction => {
                let mean = |(row, q): (usize, &[f32])| {
                    distributions
                        .row(layout, row)
                        .probabilities()
                        .iter()
                        .zip(q)
                        .map(|(p, q)| p * q)
                        .sum::<f32>()
                };
                self.outputs(team, policy, states)?.chunks(layout.logits).enumerate().map(mean).collect()
            }
            CriticForm::OfAction => {
                let mut values = vec![0.0; distributions.rows(layout)];
                let mut actions = vec![0.0; values.len() * layout.action_width];
                for _ in 0..if values.is_empty() { 0 } else { ACTION_SAMPLES } {
                    for (row, action) in actions.chunks_mut(layout.action_width).enumerate() {
                        distributions.row(layout, row).sample(rng, action);
                    }
                    let sampled =
                        self.outputs(team, policy, self.with_actions(policy, states, &actions).view())?;
                    surefoot_nn::vector::add_scaled(&mut values, 1.0 / ACTION_SAMPLES as f32, &sampled);
                }
                values
            }
        })
    }

    /// V of stored observations. `mask` may forbid actions in the policy's outputs, which matters only for Q.
    pub fn values_of(
        &self,
        team: &mut Team,
        policy: &Policy,
        observations: RowsRef,
        mask: impl FnOnce(&mut [f32]),
        rng: &mut Rng,
    ) -> Result<Vec<f32>> {
        let (own, mut inputs, mut distributions) =
            (self.encode(observations)?, Rows::default(), Distributions::default());
        if own.is_none() || self.form != CriticForm::State {
            policy.encoder.encode(&mut Team::default(), observations, &mut inputs)?;
        }
        if self.form != CriticForm::State {
            let mut outputs = vec![0.0; observations.count() * policy.layout.width];
            Passes::outputs(team, &*policy.model, inputs.view(), &mut outputs);
            check_passes(&*policy.model)?;
            mask(&mut outputs);
            distributions.set(&policy.layout, &outputs);
        }
        self.values(team, policy, own.as_ref().unwrap_or(&inputs).view(), &distributions, rng)
    }
}
