//! The learned value function: V(s), or Q(s, a).

use surefoot_env::{Element, Rng};
use surefoot_nn::{Model, Optimizer, Passes, Team};

use super::running::Unit;
use super::samples::Samples;
use crate::error::Result;
use crate::policy::{Architecture, Distributions, Encoder, Head, MAX_PARAMETERS, Policy};
use crate::settings::{Settings, Target};

/// Samples for the mean of Q over actions that cannot be listed.
const ACTION_SAMPLES: usize = 4;
/// The rows whose mean error is taken at face value.
const TRUSTED_ROWS: f64 = 2048.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Form {
    /// V(s)
    State,
    /// Q(s, ·), an output per action
    PerAction,
    /// Q(s, a), with the action among the inputs
    OfAction,
}

/// A model of values, in a `unit` that follows the targets. It starts at exactly zero, which suits rewards of any size.
#[derive(Clone)]
pub(crate) struct Critic {
    pub form: Form,
    /// Its own view of observations, where the policy's will not do.
    encoder: Option<Encoder>,
    pub model: Box<dyn Model>,
    pub optimizer: Optimizer,
    pub unit: Unit,
}

impl Critic {
    pub fn new(settings: &Settings, policy: &Policy, rng: &mut Rng) -> Result<Self> {
        let (form, outputs, action_inputs) = match (settings.target, policy.family.single_choice()) {
            (Target::Q, Some(actions)) => (Form::PerAction, actions, 0),
            (Target::Q, None) => (Form::OfAction, 1, policy.family.logits + policy.family.gaussians()),
            _ => (Form::State, 1, 0),
        };
        let shares_basis = settings.has_basis() && form != Form::OfAction;
        let encoder =
            (!shares_basis && !policy.encoder.is_dense()).then(|| Encoder::dense(policy.observation_space()));
        let architecture =
            if shares_basis { policy.description.architecture.clone() } else { Architecture::mlp(settings) };
        let head = Head { outputs, rng: Some(rng), ..Head::default() };
        let model = architecture.model(
            encoder.as_ref().unwrap_or(&policy.encoder),
            action_inputs,
            head,
            MAX_PARAMETERS,
        )?;
        Ok(Self {
            form,
            encoder,
            model,
            optimizer: Optimizer::new(settings.optimizer),
            unit: Unit::default(),
        })
    }

    /// Changes the unit without changing any value (van Hasselt et al. 2016).
    pub fn rescale(&mut self, unit: Unit) {
        let (factor, shift) = (self.unit.scale / unit.scale, (self.unit.origin - unit.origin) / unit.scale);
        if factor.is_finite() && shift.is_finite() && self.model.rescale_outputs(factor, shift) {
            self.unit = unit;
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
            self.unit.origin += shift;
        }
    }

    /// The states as the critic sees them, if that is not as the policy does.
    pub fn encode(&self, observations: &[f32]) -> Result<Option<Vec<f32>>> {
        let Some(encoder) = &self.encoder else { return Ok(None) };
        let mut inputs = Vec::new();
        encoder.encode(observations, &mut inputs)?;
        Ok(Some(inputs))
    }

    /// The model's outputs in the environment's units.
    pub fn outputs(&self, team: &mut Team, inputs: &[f32]) -> Vec<f32> {
        let mut outputs = vec![0.0; inputs.len() / self.model.inputs() * self.model.outputs()];
        Passes::outputs(team, &*self.model, inputs, &mut outputs);
        outputs.iter_mut().for_each(|output| *output = self.unit.origin + self.unit.scale * *output);
        outputs
    }

    /// The inputs of a [`Form::OfAction`] critic: each row of `states` followed by its action.
    pub fn join(&self, policy: &Policy, states: &[f32], actions: &[f32]) -> Vec<f32> {
        let (elements, family) = (policy.action_space().elements(), &policy.family);
        let rows = actions.len() / family.action_width;
        let mut inputs = Vec::with_capacity(rows * self.model.inputs());
        for (state, action) in
            states.chunks(states.len() / rows.max(1)).zip(actions.chunks(family.action_width))
        {
            inputs.extend_from_slice(state);
            for (slot, (element, &value)) in elements.iter().zip(action).enumerate() {
                match *element {
                    Element::Choice(count) => {
                        inputs.extend((0..count).map(|index| f32::from(index == value as usize)))
                    }
                    Element::Real { .. } => inputs.push(policy.bounds.effective(slot, value)),
                }
            }
        }
        inputs
    }

    /// V of each row of `states`. For Q that is its mean under `distributions`.
    pub fn values(
        &self,
        team: &mut Team,
        policy: &Policy,
        states: &[f32],
        distributions: &Distributions,
        rng: &mut Rng,
    ) -> Vec<f32> {
        let family = &policy.family;
        match self.form {
            Form::State => self.outputs(team, states),
            Form::PerAction => {
                let mean = |(row, q): (usize, &[f32])| {
                    distributions
                        .row(family, row)
                        .probabilities()
                        .iter()
                        .zip(q)
                        .map(|(p, q)| p * q)
                        .sum::<f32>()
                };
                self.outputs(team, states).chunks(family.logits).enumerate().map(mean).collect()
            }
            Form::OfAction => {
                let mut values = vec![0.0; distributions.rows(family)];
                let mut actions = vec![0.0; values.len() * family.action_width];
                for _ in 0..if values.is_empty() { 0 } else { ACTION_SAMPLES } {
                    for (row, action) in actions.chunks_mut(family.action_width).enumerate() {
                        distributions.row(family, row).sample(rng, action);
                    }
                    let sampled = self.outputs(team, &self.join(policy, states, &actions));
                    surefoot_nn::vector::add_scaled(&mut values, 1.0 / ACTION_SAMPLES as f32, &sampled);
                }
                values
            }
        }
    }

    /// V of raw observations. `mask` may forbid actions in the policy's outputs, which matters only for Q.
    pub fn values_of(
        &self,
        team: &mut Team,
        policy: &Policy,
        observations: &[f32],
        mask: impl FnOnce(&mut [f32]),
        rng: &mut Rng,
    ) -> Result<Vec<f32>> {
        let (own, mut inputs, mut distributions) =
            (self.encode(observations)?, Vec::new(), Distributions::default());
        if own.is_none() || self.form != Form::State {
            policy.encoder.encode(observations, &mut inputs)?;
        }
        if self.form != Form::State {
            let mut outputs = vec![0.0; inputs.len() / policy.encoder.width * policy.family.width];
            Passes::outputs(team, &*policy.model, &inputs, &mut outputs);
            mask(&mut outputs);
            distributions.set(&policy.family, &outputs);
        }
        Ok(self.values(team, policy, own.as_ref().unwrap_or(&inputs), &distributions, rng))
    }
}
