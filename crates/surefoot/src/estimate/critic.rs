//! The learned value function: V(s), or Q(s, a).

use surefoot_env::{Element, Rng};
use surefoot_nn::{Model, Optimizer, Passes, Team};

use super::running::Unit;
use super::samples::Samples;
use crate::error::Result;
use crate::policy::{
    Architecture, Blueprint, Distributions, Encoder, Head, MAX_PARAMETERS, Policy, Role, check_passes,
    first_gain,
};
use crate::settings::{CriticKind, Settings, Target};
use crate::user_code::UserCode;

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
    /// Without one, the value is an output of the policy's network.
    pub network: Option<ValueNetwork>,
    pub unit: Unit,
}

#[derive(Clone)]
pub(crate) struct ValueNetwork {
    pub model: Box<dyn Model>,
    pub optimizer: Optimizer,
}

impl Critic {
    pub fn new(settings: &Settings, policy: &Policy, code: &UserCode, rng: &mut Rng) -> Result<Self> {
        if settings.share_features_extractor && policy.description.has_value {
            return Ok(Self { form: Form::State, encoder: None, network: None, unit: Unit::default() });
        }
        let (form, outputs, action_inputs) = match (settings.target, policy.family.single_choice()) {
            (Target::Q, Some(actions)) => (Form::PerAction, actions, 0),
            (Target::Q, None) => (Form::OfAction, 1, policy.family.logits + policy.family.gaussians()),
            _ => (Form::State, 1, 0),
        };
        let shares_basis =
            settings.has_basis() && form != Form::OfAction && settings.critic == CriticKind::Builtin;
        let encoder =
            (!shares_basis && !policy.encoder.is_dense()).then(|| Encoder::dense(policy.observation_space()));
        let architecture = match &policy.description.architecture {
            _ if settings.critic == CriticKind::User => Architecture::User,
            same if shares_basis || matches!(same, Architecture::Cnn { .. }) => same.clone(),
            _ => Architecture::network(settings, &policy.description.images),
        };
        let first_gain = policy.description.images.is_empty().then(|| first_gain(policy.observation_space()));
        let (head, view) = (
            Head { outputs, first_gain, rng: Some(rng), ..Head::default() },
            encoder.as_ref().unwrap_or(&policy.encoder),
        );
        let blueprint = Blueprint::new(Role::Critic, policy.observation_space(), view, action_inputs, &head);
        let mut model = match architecture {
            Architecture::User => blueprint.own(code.networks.as_deref())?,
            _ => architecture.model(view, action_inputs, head, MAX_PARAMETERS)?,
        };
        if let Some(networks) = code.networks.as_deref().filter(|_| settings.device.is_some()) {
            blueprint.offload(networks, &architecture, &mut model)?;
        }
        model.scale_pixels(view.pixel_scale());
        let network = Some(ValueNetwork { model, optimizer: Optimizer::new(settings.optimizer) });
        Ok(Self { form, encoder, network, unit: Unit::default() })
    }

    pub fn model(&self) -> Option<&dyn Model> {
        self.network.as_ref().map(|network| &*network.model)
    }

    /// Changes the unit without changing any value (van Hasselt et al. 2016).
    pub fn rescale(&mut self, policy: &mut Policy, unit: Unit) {
        let (factor, shift) = (self.unit.scale / unit.scale, (self.unit.origin - unit.origin) / unit.scale);
        if factor.is_finite() && shift.is_finite() && self.rescale_outputs(policy, factor, shift) {
            self.unit = unit;
        }
    }

    /// Makes every value zero again. The hidden layers keep what they have learned.
    pub fn reset(&mut self, policy: &mut Policy) {
        if self.rescale_outputs(policy, 0.0, 0.0) {
            self.unit = Unit::default();
        }
    }

    fn rescale_outputs(&mut self, policy: &mut Policy, factor: f32, shift: f32) -> bool {
        match &mut self.network {
            Some(network) => network.model.rescale_outputs(0, factor, shift),
            None => policy.model.rescale_outputs(policy.family.value_column(), factor, shift),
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

    /// The critic's outputs in the environment's units.
    pub fn outputs(&self, team: &mut Team, policy: &Policy, inputs: &[f32]) -> Result<Vec<f32>> {
        let model = self.model().unwrap_or(&*policy.model);
        let mut outputs = vec![0.0; inputs.len() / model.inputs() * model.outputs()];
        Passes::outputs(team, model, inputs, &mut outputs);
        check_passes(model)?;
        Ok(self
            .shared_values(policy, &outputs)
            .unwrap_or_else(|| outputs.iter().map(|&output| self.unit.value(output)).collect()))
    }

    /// The values among rows of the policy's `outputs`, if that is where they are.
    pub fn shared_values(&self, policy: &Policy, outputs: &[f32]) -> Option<Vec<f32>> {
        let value = |row: &[f32]| self.unit.value(row[policy.family.value_column()]);
        self.network.is_none().then(|| outputs.chunks(policy.family.width).map(value).collect())
    }

    /// The inputs of a [`Form::OfAction`] critic: each row of `states` followed by its action.
    pub fn join(&self, policy: &Policy, states: &[f32], actions: &[f32]) -> Vec<f32> {
        let (elements, family) = (policy.action_space().elements(), &policy.family);
        let rows = actions.len() / family.action_width;
        let mut inputs = Vec::with_capacity(states.len() + rows * family.width);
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
    ) -> Result<Vec<f32>> {
        let family = &policy.family;
        Ok(match self.form {
            Form::State => self.outputs(team, policy, states)?,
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
                self.outputs(team, policy, states)?.chunks(family.logits).enumerate().map(mean).collect()
            }
            Form::OfAction => {
                let mut values = vec![0.0; distributions.rows(family)];
                let mut actions = vec![0.0; values.len() * family.action_width];
                for _ in 0..if values.is_empty() { 0 } else { ACTION_SAMPLES } {
                    for (row, action) in actions.chunks_mut(family.action_width).enumerate() {
                        distributions.row(family, row).sample(rng, action);
                    }
                    let sampled = self.outputs(team, policy, &self.join(policy, states, &actions))?;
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
            check_passes(&*policy.model)?;
            mask(&mut outputs);
            distributions.set(&policy.family, &outputs);
        }
        self.values(team, policy, own.as_ref().unwrap_or(&inputs), &distributions, rng)
    }
}
