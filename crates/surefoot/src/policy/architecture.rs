//! The shape of a policy, and building its encoder and models.

use serde::{Deserialize, Serialize};
use surefoot_env::{Element, Rng, Space};
use surefoot_nn::{Activation, Model, Network, NetworkShape, Picture, Scorer, SimdLevel, Table, TowerShape};

use super::basis::{Fourier, Tiling};
use super::encoder::{Coding, Encoder};
use super::family::Family;
use super::features::Features;
use super::images::{self, Image};
use super::one_hot::OneHot;
use super::packing::Packing;
use crate::error::{Result, refuse};
use crate::settings::{Choice, FeatureKind, PolicyKind, Settings};

/// The most parameters in one network.
pub(crate) const MAX_PARAMETERS: usize = 1 << 27;
/// The most floats that all convolutions together make of one observation.
const MAX_MAPS: usize = 1 << 26;

/// What kind of function a policy is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Architecture {
    Tabular,
    Linear,
    Tiles {
        tilings: usize,
        tiles: usize,
    },
    Fourier {
        order: usize,
    },
    FeatureArray {
        count: usize,
    },
    FeatureFunction {
        count: usize,
    },
    Mlp {
        hidden: Vec<usize>,
        activation: String,
    },
    /// For each image, the channels, kernel and stride of each convolution; then the dense layers.
    Cnn {
        filters: Vec<Vec<[usize; 3]>>,
        hidden: Vec<usize>,
        activation: String,
    },
    /// The user's own network.
    User,
}

impl Architecture {
    pub fn new(settings: &Settings, images: &[Image], features: Option<&Features>) -> Result<Self> {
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
            (PolicyKind::User, ..) => Self::User,
            _ => Self::network(settings, images),
        })
    }

    /// The built-in network for observations with these `images`, if any.
    pub fn network(settings: &Settings, images: &[Image]) -> Self {
        let (hidden, activation) = (settings.net_arch.clone(), settings.activation.name().into());
        let filters: Vec<_> = images.iter().map(|&image| images::filters(image, settings)).collect();
        if filters.is_empty() {
            Self::Mlp { hidden, activation }
        } else {
            Self::Cnn { filters, hidden, activation }
        }
    }

    /// Each image's convolutions, the hidden layers and their activation.
    pub fn layers(&self) -> (&[Vec<[usize; 3]>], &[usize], &str) {
        match self {
            Self::Mlp { hidden, activation } => (&[], hidden, activation),
            Self::Cnn { filters, hidden, activation } => (filters, hidden, activation),
            _ => (&[], &[], "tanh"),
        }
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
            Self::User => settings.policy = PolicyKind::User,
            Self::Mlp { .. } | Self::Cnn { .. } => {
                let (filters, hidden, activation) = self.layers();
                settings.policy = if filters.is_empty() { PolicyKind::Mlp } else { PolicyKind::Cnn };
                settings.conv_layers =
                    filters.first().into_iter().flatten().copied().map(images::filter).collect();
                settings.net_arch = hidden.into();
                settings.activation = Activation::from_name(activation).unwrap_or(settings.activation);
            }
        }
    }

    pub(super) fn encoder(
        &self,
        space: &Space,
        images: &[Image],
        one_hot: OneHot,
        family: &Family,
        features: Option<Features>,
    ) -> Result<Encoder> {
        let elements = space.elements();
        let coding = match *self {
            Self::Cnn { .. } | Self::User if !images.is_empty() => {
                Coding::Pixels(Packing::new(space, images)?.into())
            }
            Self::Linear | Self::Mlp { .. } | Self::Cnn { .. } | Self::User => Coding::Dense,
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
        Ok(Encoder::new(space, coding, one_hot))
    }

    /// The model that reads what `encoder` writes, with `extra` more inputs if it is dense.
    pub fn model(
        &self,
        encoder: &Encoder,
        extra: usize,
        head: Head,
        max_parameters: usize,
    ) -> Result<Box<dyn Model>> {
        let (filters, hidden, activation) = self.layers();
        let images = encoder.packing().map_or(0, |packing| packing.images.len());
        let (Some(activation), false) =
            (Activation::from_name(activation), hidden.contains(&0) || filters.len() != images)
        else {
            refuse!("{self:?} is not a valid network")
        };
        let inputs = encoder.table_size().unwrap_or(encoder.width.saturating_add(extra));
        let (towers, features, convolved) = towers(encoder, filters, inputs)?;
        let widths: Vec<usize> = [&[features], hidden, &[head.outputs]].concat();
        let weights = match encoder.user_features() {
            Some(features) => features.count(),
            None => widths.array_windows().fold(convolved, |sum, &[inputs, outputs]| {
                sum.saturating_add(inputs.saturating_mul(outputs))
            }),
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
        let shape = NetworkShape {
            inputs,
            towers,
            hidden: hidden.into(),
            activation,
            outputs: head.outputs,
            constants: head.constants,
        };
        let mut network = Network::zeros(&shape, SimdLevel::active());
        if let Some(rng) = head.rng {
            network.initialize(
                [head.first_gain.unwrap_or(std::f32::consts::SQRT_2), head.gain],
                head.constant,
                rng,
            );
        }
        Ok(Box::new(network))
    }
}

/// The convolutions on each of the encoder's images, the features that `inputs` become, and the weights so far.
fn towers(
    encoder: &Encoder,
    filters: &[Vec<[usize; 3]>],
    inputs: usize,
) -> Result<(Vec<TowerShape>, usize, usize)> {
    let (mut towers, mut features, mut weights) = (Vec::new(), inputs, 0_usize);
    let Some(packing) = encoder.packing() else { return Ok((towers, features, weights)) };
    let mut room = Some(MAX_MAPS);
    for (index, (image, sizes)) in packing.images.iter().zip(filters).enumerate() {
        let filters = sizes.iter().copied().map(images::filter).collect();
        let tower = TowerShape {
            picture: image.picture(),
            is_packed: index < packing.packed,
            filters,
            reaches_edges: image.reaches_edges,
        };
        let pictures = tower.pictures();
        for &map in pictures.iter().flat_map(|all| &all[1..]) {
            // Channels take room in sixteens.
            room = room.and_then(|room| {
                room.checked_sub(Picture { depth: map.depth.saturating_add(15) & !15, ..map }.size())
            });
        }
        let Some(pictures) = pictures.filter(|_| room.is_some()) else {
            refuse!(
                "the convolutions {sizes:?} (channels, kernel, stride) do not fit an image of {} × {}, or make over \
                 {MAX_MAPS} values of it: set conv_layers, or leave policy to its default",
                tower.picture.height,
                tower.picture.width
            );
        };
        for (input, filter) in pictures.iter().zip(&tower.filters) {
            let patch = input.planes * input.depth * filter.kernel * filter.kernel;
            weights = weights.saturating_add(patch.saturating_mul(filter.channels));
        }
        features = features - tower.words() + pictures[pictures.len() - 1].size();
        towers.push(tower);
    }
    Ok((towers, features, weights))
}

/// The outputs of a model and how they start.
#[derive(Default)]
pub(crate) struct Head<'a> {
    pub outputs: usize,
    /// Of the last layer, and of the first hidden one if that is not the usual.
    pub gain: f32,
    pub first_gain: Option<f32>,
    pub constants: usize,
    pub constant: f32,
    /// Without it, the parameters are left for a file to fill.
    pub rng: Option<&'a mut Rng>,
}
