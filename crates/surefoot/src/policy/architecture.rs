//! The shape of a policy, and building its encoder and models.

use serde::{Deserialize, Serialize};
use surefoot_env::{Element, Rng, Space};
use surefoot_nn::{Activation, Mlp, MlpShape, Model, Scorer, SimdLevel, Table};

use super::basis::{Fourier, Tiling};
use super::encoder::{Coding, Encoder};
use super::family::Family;
use super::features::Features;
use crate::error::{Result, refuse};
use crate::settings::{Choice, FeatureKind, PolicyKind, Settings};

/// The most parameters in one network.
pub(crate) const MAX_PARAMETERS: usize = 1 << 27;

/// What kind of function a policy is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Architecture {
    Tabular,
    Linear,
    Tiles { tilings: usize, tiles: usize },
    Fourier { order: usize },
    FeatureArray { count: usize },
    FeatureFunction { count: usize },
    Mlp { hidden: Vec<usize>, activation: String },
}

impl Architecture {
    pub fn new(settings: &Settings, features: Option<&Features>) -> Result<Self> {
        Ok(match (settings.policy, settings.features, features) {
            (_, FeatureKind::User, Some(Features::Array { shape, .. })) => {
                Self::FeatureArray { count: shape[2] }
            }
            (_, FeatureKind::User, Some(Features::Function { count, .. })) => {
                Self::FeatureFunction { count: *count }
            }
            (_, FeatureKind::User, None) => {
                refuse!("the features are your own, which settings never hold: pass them again")
            }
            (_, _, Some(_)) => refuse!("features were passed, so the setting features must be \"user\""),
            (_, FeatureKind::Tiles, _) => {
                Self::Tiles { tilings: settings.n_tilings, tiles: settings.n_tiles }
            }
            (_, FeatureKind::Fourier, _) => Self::Fourier { order: settings.fourier_order },
            (PolicyKind::Tabular, ..) => Self::Tabular,
            (PolicyKind::Linear, ..) => Self::Linear,
            (PolicyKind::Mlp, ..) => Self::mlp(settings),
        })
    }

    pub fn mlp(settings: &Settings) -> Self {
        Self::Mlp { hidden: settings.net_arch.clone(), activation: settings.activation.name().into() }
    }

    /// Makes `settings` describe this architecture.
    pub fn describe(&self, settings: &mut Settings) {
        (settings.policy, settings.features) = (PolicyKind::Linear, FeatureKind::None);
        match self {
            Self::Tabular => settings.policy = PolicyKind::Tabular,
            Self::Linear => {}
            Self::Tiles { tilings, tiles } => {
                (settings.features, settings.n_tilings, settings.n_tiles) =
                    (FeatureKind::Tiles, *tilings, *tiles);
            }
            Self::Fourier { order } => {
                (settings.features, settings.fourier_order) = (FeatureKind::Fourier, *order)
            }
            Self::FeatureArray { .. } | Self::FeatureFunction { .. } => settings.features = FeatureKind::User,
            Self::Mlp { hidden, activation } => {
                (settings.policy, settings.net_arch) = (PolicyKind::Mlp, hidden.clone());
                settings.activation = Activation::from_name(activation).unwrap_or(settings.activation);
            }
        }
    }

    pub(super) fn encoder(
        &self,
        space: &Space,
        family: &Family,
        features: Option<Features>,
    ) -> Result<Encoder> {
        let elements = space.elements();
        let coding = match *self {
            Self::Linear | Self::Mlp { .. } => Coding::Dense,
            Self::Tabular if elements.iter().any(|element| matches!(element, Element::Real { .. })) => {
                refuse!("a tabular policy needs discrete observations; for a Box, try features=\"tiles\"")
            }
            Self::Tabular => Coding::Tiles(Tiling { grids: 1, tiles: 1 }),
            Self::Tiles { tilings: grids @ 1..=Space::MAX_SIZE, tiles: tiles @ 1..=Space::MAX_SIZE } => {
                Coding::Tiles(Tiling { grids, tiles })
            }
            Self::Tiles { tilings, tiles } => refuse!("there cannot be {tilings} tilings of {tiles} tiles"),
            Self::Fourier { order } => Coding::Fourier(Fourier { order }),
            Self::FeatureArray { count } | Self::FeatureFunction { count } => {
                let Some(features) = features else {
                    refuse!(
                        "the policy uses your own feature function, which files never hold: pass it again as `features`"
                    )
                };
                let Some(actions) = family.single_choice() else {
                    refuse!("features φ(s, a) need a Discrete action space")
                };
                if features.count() != count || count == 0 {
                    refuse!("the policy needs {} features, and φ has {}", count.max(1), features.count());
                }
                if let Features::Array { shape, .. } = features
                    && (elements != [Element::Choice(shape[0])] || shape[1] != actions)
                {
                    refuse!(
                        "a feature array needs Discrete observations and the shape [states, {actions}, features], not {shape:?}"
                    );
                }
                Coding::User(features, actions)
            }
        };
        Ok(Encoder::new(space, coding))
    }

    /// The model that reads what `encoder` writes, with `extra` more inputs if it is dense.
    pub fn model(
        &self,
        encoder: &Encoder,
        extra: usize,
        head: Head,
        max_parameters: usize,
    ) -> Result<Box<dyn Model>> {
        let (hidden, activation) = match self {
            Self::Mlp { hidden, activation } => (&hidden[..], Activation::from_name(activation)),
            _ => (&[][..], Some(Activation::Tanh)),
        };
        let (Some(activation), false) = (activation, hidden.contains(&0)) else {
            refuse!("{self:?} is not a valid network")
        };
        let inputs = encoder.table_size().unwrap_or(encoder.width.saturating_add(extra));
        let widths: Vec<usize> = [&[inputs], hidden, &[head.outputs]].concat();
        let weights = match encoder.user_features() {
            Some(features) => features.count(),
            None => widths
                .windows(2)
                .fold(0_usize, |sum, pair| sum.saturating_add(pair[0].saturating_mul(pair[1]))),
        };
        if weights > max_parameters || inputs > Space::MAX_SIZE {
            refuse!(
                "the network would have {inputs} inputs and {weights} weights, and the limits are {} and {max_parameters}",
                Space::MAX_SIZE
            );
        }
        if let Some(features) = encoder.user_features() {
            return Ok(Box::new(Scorer::new(head.outputs, features.count())));
        }
        if let Some(entries) = encoder.table_size() {
            return Ok(Box::new(Table::new(
                entries,
                encoder.width,
                head.outputs,
                &vec![head.constant; head.constants],
            )));
        }
        let shape = MlpShape {
            inputs,
            hidden: hidden.into(),
            activation,
            outputs: head.outputs,
            constants: head.constants,
        };
        let mut mlp = Mlp::zeros(&shape, SimdLevel::active());
        if let Some(rng) = head.rng {
            mlp.initialize(head.gain, head.constant, rng);
        }
        Ok(Box::new(mlp))
    }
}

/// The outputs of a model and how they start.
#[derive(Default)]
pub(crate) struct Head<'a> {
    pub outputs: usize,
    pub gain: f32,
    pub constants: usize,
    pub constant: f32,
    /// Without it, the parameters are left for a file to fill.
    pub rng: Option<&'a mut Rng>,
}
