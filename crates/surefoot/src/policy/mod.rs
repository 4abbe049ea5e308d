//! The acting policy: everything between a raw observation and a ready action.

mod action_layout;
mod actor;
mod architecture;
mod basis;
mod bounds;
mod description;
mod distribution;
mod encoder;
mod features;
mod file;
mod image_layout;
pub(crate) mod images;
mod inference;
mod mask_joiner;
pub mod networks;
mod normalizer;
mod observed_mask;
mod one_hot;
mod onnx;
mod origin;
mod predictor;
mod statistics;
mod version_1;

use std::ops::Range;
use std::sync::Arc;

use one_hot::OneHot;
use surefoot_base::{Error, Result, refuse};
use surefoot_env::{EnvSpec, FrameStack, Rng, Space};
use surefoot_nn::{Layer, Model};
use surefoot_settings::EnvName;

use self::networks::Networks;

pub(crate) use action_layout::{ActionLayout, LayoutRef, is_forbidden};
pub(crate) use actor::Actor;
pub(crate) use architecture::{Architecture, Head, MAX_PARAMETERS};
pub(crate) use bounds::{Bounds, is_bounded};
pub(crate) use description::Description;
pub(crate) use distribution::{Distribution, Distributions, LOG_STD_RANGE};
pub(crate) use encoder::Encoder;
pub use features::{FeatureFunction, Features};
pub(crate) use images::Image;
pub use inference::{Number, Relative};
pub(crate) use mask_joiner::MaskJoiner;
pub(crate) use networks::{NetworkSpec, PolicyCode, Role, check_passes};
pub(crate) use normalizer::Normalizer;
pub use observed_mask::ObservedMask;
pub(crate) use one_hot::digit_base;
pub use predictor::Predictor;
pub(crate) use statistics::{Moments, Statistics};

/// A small last layer makes the first policy nearly the same in every state.
const LAST_LAYER_GAIN: f32 = 0.01;

/// A whole policy: weights, normaliser, spaces and bounds. It needs no environment.
#[derive(Clone)]
pub struct Policy {
    pub(crate) description: Arc<Description>,
    stack: Option<Arc<FrameStack>>,
    /// The [`Policy::frame_origin`] and the [`Policy::origin`].
    frame_origin: Arc<[f64]>,
    origin: Arc<[f64]>,
    pub(crate) encoder: Encoder,
    pub(crate) model: Box<dyn Model>,
    pub(crate) layout: Arc<ActionLayout>,
    pub(crate) bounds: Arc<Bounds>,
    /// Where the log σ are among the model's flat parameters.
    log_stds: Range<usize>,
    observed_mask: Option<Arc<ObservedMask>>,
    /// Whether a mask from outside the observation has ever forbidden an action in its training.
    pub(crate) has_met_masks: bool,
}

impl Policy {
    /// A policy with fresh weights if there is a `start` (a stream and the first log σ), and else with zeros.
    pub(crate) fn build(
        description: Description,
        code: PolicyCode,
        start: Option<(&mut Rng, f32)>,
        max_parameters: usize,
    ) -> Result<Self> {
        let Description { observation_space, action_space, architecture, images, .. } = &description;
        check_spaces(observation_space, action_space)?;
        let reads_images = matches!(architecture, Architecture::Cnn { .. } | Architecture::User);
        let can_give_value = matches!(architecture, Architecture::Cnn { .. } | Architecture::Mlp { .. });
        if !images.is_empty() && !reads_images || description.has_value && !can_give_value {
            refuse!("{architecture:?} can have neither images nor an output for the value");
        }
        if description.digit_base.is_some_and(|base| base < 2 || !can_give_value) {
            refuse!("{architecture:?} cannot read digits in this base");
        }
        let stack = description.frame_stack.map(|frames| FrameStack::new(observation_space, frames));
        let stack = stack.transpose().map_err(Error::Invalid)?.map(Arc::new);
        let space = stack.as_ref().map_or(observation_space, |stack| stack.space());
        let layout = ActionLayout::new(action_space);
        let layout = if description.has_value { layout.with_value() } else { layout };
        let encoder = architecture.encoder(
            space,
            images,
            OneHot(description.digit_base),
            &layout,
            code.features.cloned(),
        )?;
        let head = Head {
            constant: start.as_ref().map_or(0.0, |(_, log_std)| *log_std),
            rng: start.map(|(rng, _)| rng),
            first_gain: images.is_empty().then(|| first_gain(space)),
            ..head(&layout)
        };
        let model = match architecture {
            Architecture::User => {
                NetworkSpec::new(Role::Policy, space, &encoder, 0, &head).own(code.networks)?
            }
            _ => architecture.model(&encoder, 0, head, max_parameters)?,
        };
        let bounds = Bounds::new(action_space).into();
        let constants = model.tensors().into_iter().find(|tensor| tensor.name == "constants");
        let log_stds = constants.map_or(0..0, |tensor| tensor.offset..tensor.offset + layout.gaussians());
        Self {
            description: description.into(),
            stack,
            frame_origin: Arc::default(),
            origin: Arc::default(),
            encoder,
            model,
            layout: layout.into(),
            bounds,
            log_stds,
            observed_mask: None,
            has_met_masks: false,
        }
        .with_observed_mask()
    }

    /// Whether it was trained with masks that its observations do not hold, so that it has to be given them to act.
    pub fn needs_masks(&self) -> bool {
        self.has_met_masks && self.description.action_masking
    }

    /// This policy with the [`ObservedMask`] that its description calls for.
    fn with_observed_mask(mut self) -> Result<Self> {
        self.observed_mask = match self.description.obeys_observed_mask {
            true => ObservedMask::find(self.observation_space(), self.action_space())?.map(Into::into),
            false => None,
        };
        Ok(self)
    }

    /// The layers of a built-in network.
    pub(crate) fn layers(&self) -> Vec<Layer> {
        self.description.architecture.layers(&self.encoder, head(&self.layout).outputs)
    }

    /// Makes a built-in network learn in `networks`.
    pub(crate) fn offload(&mut self, networks: &dyn Networks) -> Result<()> {
        let spec =
            NetworkSpec::new(Role::Policy, self.observation_space(), &self.encoder, 0, &head(&self.layout));
        spec.offload(networks, &self.layers(), &mut self.model)?;
        self.model.scale_pixels(self.encoder.pixel_scale());
        Ok(())
    }

    pub(crate) fn set_normalizer(&mut self, normalizer: Normalizer) {
        self.encoder.normalizer = Some(normalizer);
        self.model.scale_pixels(self.encoder.pixel_scale());
    }

    /// The space of the observations that it acts on. With a [`Policy::frame_stack`], each is a whole stack.
    pub fn observation_space(&self) -> &Space {
        self.stack.as_ref().map_or(self.frame_space(), |stack| stack.space())
    }

    /// The space of the environment's own observations.
    pub fn frame_space(&self) -> &Space {
        &self.description.observation_space
    }

    /// How the environment's observations are stacked, if they are.
    pub fn frame_stack(&self) -> Option<&FrameStack> {
        self.stack.as_deref()
    }

    /// The same weights, described otherwise in ways that change no shape.
    pub(crate) fn redescribed(self, description: Description) -> Result<Self> {
        Self { description: description.into(), ..self }.with_observed_mask()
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

    /// Takes each log σ back into [`LOG_STD_RANGE`], or to where it was in `before` if that was outside already.
    pub(crate) fn bound_log_stds(&mut self, before: Distribution) {
        let [least, most] = LOG_STD_RANGE;
        for (at, (_, _, before)) in self.log_stds.clone().zip(before.moments()) {
            let value = self.model.parameters()[at];
            let bounded = value.min(most.max(before)).max(least.min(before));
            if bounded != value {
                self.model.edit(&mut |parameters| parameters[at] = bounded);
            }
        }
    }

    /// Raises each log σ that is below `least` to it.
    pub(crate) fn raise_log_stds(&mut self, least: f32) {
        let places = self.log_stds.clone();
        self.model
            .edit(&mut |all| all[places.clone()].iter_mut().for_each(|value| *value = value.max(least)));
    }

    /// This policy with no regard for any quantity that it observes, for use before their scale is known.
    pub(crate) fn ignoring_observations(&self) -> Self {
        let mut policy = self.clone();
        policy.set_normalizer(Normalizer::zeroing(self.encoder.raw_width()));
        policy
    }

    /// Whether `other` is this policy at the same moment of training.
    pub(crate) fn acts_like(&self, other: &Self) -> bool {
        self.description == other.description
            && self.encoder.normalizer == other.encoder.normalizer
            && self.bounds == other.bounds
            && self.model.parameters() == other.model.parameters()
    }

    /// Whether observations from `other` mean what those from `own` do. Their bounds may differ.
    fn reads_alike(&self, own: &Space, other: &Space) -> bool {
        let outline =
            |space: &Space| space.elements().iter().map(|element| element.choices()).collect::<Vec<_>>();
        let images = |space: &Space| {
            let leaves = space.leaves();
            let form = |leaf: &&Space| (leaf.shape().to_vec(), images::is_bytes(leaf));
            self.description.images.iter().map(|image| leaves.get(image.leaf).map(form)).collect::<Vec<_>>()
        };
        outline(own) == outline(other) && images(own) == images(other)
    }

    /// The frames to stack for the environments of `spec`, which may do their own stacking.
    pub(crate) fn frames_for(&self, spec: &EnvSpec) -> Result<usize> {
        let is_stacked = self.reads_alike(self.observation_space(), &spec.observation_space);
        let frame_space = if is_stacked { self.frame_space() } else { &spec.observation_space };
        self.check_fit(&EnvSpec { observation_space: frame_space.clone(), ..spec.clone() })?;
        Ok(self.description.frame_stack.filter(|_| !is_stacked).unwrap_or(1))
    }

    /// Refuses environments whose values mean something else than the policy's.
    pub(crate) fn check_fit(&self, spec: &EnvSpec) -> Result<()> {
        let misfit = |role: &str, own: &Space, other: &Space| {
            Err(Error::Invalid(format!(
                "the policy's {role} space is {own}, but the environment's is {other}"
            )))
        };
        if !self.reads_alike(self.frame_space(), &spec.observation_space) {
            return misfit("observation", self.frame_space(), &spec.observation_space);
        }
        if self.action_space().elements() != spec.action_space.elements() {
            return misfit("action", self.action_space(), &spec.action_space);
        }
        Ok(())
    }
}

/// Among many quantities, most are of little use, and the first layer should start with small weights on them.
pub(crate) fn first_gain(space: &Space) -> f32 {
    let quantities = space.elements().iter().filter(|element| element.choices().is_none()).count();
    (20.0 / quantities as f32).clamp(0.2, 1.0) * std::f32::consts::SQRT_2
}

fn head(layout: &ActionLayout) -> Head<'static> {
    let constants = layout.gaussians();
    Head { outputs: layout.width - constants, gain: LAST_LAYER_GAIN, constants, ..Head::default() }
}

pub(crate) fn check_spaces(observations: &Space, actions: &Space) -> Result<()> {
    for (role, space) in [("observation", observations), ("action", actions)] {
        space
            .check()
            .map_err(|reason| Error::Invalid(format!("the {role} space cannot be used: {reason}")))?;
    }
    Ok(())
}
