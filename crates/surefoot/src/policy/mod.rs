//! The acting policy: everything between a raw observation and a ready action.

mod actor;
mod architecture;
mod basis;
mod bounds;
mod distribution;
mod encoder;
mod family;
mod features;
mod file;
mod normalizer;
mod predictor;

use std::sync::Arc;

pub(crate) use actor::Actor;
pub(crate) use architecture::{Architecture, Head, MAX_PARAMETERS};
pub(crate) use bounds::Bounds;
pub(crate) use distribution::{Distribution, Distributions};
pub(crate) use encoder::Encoder;
pub(crate) use family::{Family, Layout, is_forbidden};
pub use features::{FeatureFunction, Features};
pub(crate) use normalizer::Moments;
pub use predictor::Predictor;
use serde::{Deserialize, Serialize};
use surefoot_env::{EnvSpec, Rng, Space};
use surefoot_nn::Model;

use crate::environment::EnvName;
use crate::error::{Error, Result, refuse};

/// A small last layer makes the first policy nearly the same in every state.
const LAST_LAYER_GAIN: f32 = 0.01;

/// What never changes about a policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Description {
    pub observation_space: Space,
    pub action_space: Space,
    pub architecture: Architecture,
    /// Where it was trained, with which time limit, and whether it obeyed masks there.
    pub env: Option<EnvName>,
    pub max_episode_steps: Option<u64>,
    pub action_masking: bool,
    pub seed: u64,
}

/// A whole policy: weights, normaliser, spaces and bounds. It needs no environment.
#[derive(Clone)]
pub struct Policy {
    pub(crate) description: Arc<Description>,
    pub(crate) encoder: Encoder,
    pub(crate) model: Box<dyn Model>,
    pub(crate) family: Arc<Family>,
    pub(crate) bounds: Arc<Bounds>,
}

impl Policy {
    /// A policy with fresh weights if there is a `start` (a stream and the first log σ), and else with zeros.
    pub(crate) fn build(
        description: Description,
        features: Option<Features>,
        start: Option<(&mut Rng, f32)>,
        max_parameters: usize,
    ) -> Result<Self> {
        check_spaces(&description.observation_space, &description.action_space)?;
        let family = Family::new(&description.action_space);
        let encoder = description.architecture.encoder(&description.observation_space, &family, features)?;
        let head = Head {
            outputs: family.width - family.gaussians(),
            gain: LAST_LAYER_GAIN,
            constants: family.gaussians(),
            constant: start.as_ref().map_or(0.0, |(_, log_std)| *log_std),
            rng: start.map(|(rng, _)| rng),
        };
        let model = description.architecture.model(&encoder, 0, head, max_parameters)?;
        let bounds = Bounds::new(&description.action_space).into();
        Ok(Self { description: description.into(), encoder, model, family: family.into(), bounds })
    }

    /// The space of observations.
    pub fn observation_space(&self) -> &Space {
        &self.description.observation_space
    }

    /// The space of actions.
    pub fn action_space(&self) -> &Space {
        &self.description.action_space
    }

    /// The environment that it was trained on, if that had a name.
    pub fn env(&self) -> Option<&EnvName> {
        self.description.env.as_ref()
    }

    /// The user's own features, if it has them.
    pub fn features(&self) -> Option<&Features> {
        self.encoder.user_features()
    }

    /// The parameters: each layer's weights [outputs, inputs] and bias, or the table, then the log σ.
    pub fn parameters(&self) -> Vec<f32> {
        self.model.export(self.model.parameters())
    }

    /// Replaces the [`Policy::parameters`].
    pub fn set_parameters(&mut self, values: &[f32]) -> Result<()> {
        let count = self.parameters().len();
        if values.len() != count {
            refuse!("the policy has {count} parameters, not {}", values.len());
        }
        if let Some(index) = values.iter().position(|value| !value.is_finite()) {
            refuse!("parameter {index} is {}, and must be finite", values[index]);
        }
        self.model.set_parameters(&self.model.import(values));
        Ok(())
    }

    /// This policy with no regard for any quantity that it observes, for use before their scale is known.
    pub(crate) fn blinded(&self) -> Self {
        let mut policy = self.clone();
        policy.encoder.blind();
        policy
    }

    /// Whether `other` is this policy at the same moment of training.
    pub(crate) fn acts_like(&self, other: &Self) -> bool {
        self.description == other.description
            && self.encoder.normalizer == other.encoder.normalizer
            && self.model.parameters() == other.model.parameters()
    }

    /// Refuses environments whose values mean something else than the policy's. Bounds of observations may differ.
    pub(crate) fn check_fit(&self, spec: &EnvSpec) -> Result<()> {
        let outline =
            |space: &Space| space.elements().iter().map(|element| element.choices()).collect::<Vec<_>>();
        let misfit = |role: &str, own: &Space, other: &Space| {
            Err(Error::Invalid(format!(
                "the policy's {role} space is {own}, but the environment's is {other}"
            )))
        };
        if outline(self.observation_space()) != outline(&spec.observation_space) {
            return misfit("observation", self.observation_space(), &spec.observation_space);
        }
        if self.action_space().elements() != spec.action_space.elements() {
            return misfit("action", self.action_space(), &spec.action_space);
        }
        Ok(())
    }
}

pub(crate) fn check_spaces(observations: &Space, actions: &Space) -> Result<()> {
    for (role, space) in [("observation", observations), ("action", actions)] {
        space
            .check()
            .map_err(|reason| Error::Invalid(format!("the {role} space cannot be used: {reason}")))?;
    }
    Ok(())
}
