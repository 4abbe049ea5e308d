//! The shape of a policy, and its encoder, layers and models.

use serde::{Deserialize, Serialize};
use surefoot_base::{Result, refuse};
use surefoot_env::{Element, Rng, Space};
use surefoot_nn::{Activation, Filter, Layer, Model, Network, Picture, RowWidth, Scorer, SimdLevel, Table};

use super::action_layout::ActionLayout;
use super::basis::{Fourier, Tiling};
use super::encoder::{Coding, Encoder};
use super::features::Features;
use super::image_layout::ImageLayout;
use super::images::{self, Image};
use super::one_hot::OneHot;

/// The most parameters in one network.
pub(crate) const MAX_PARAMETERS: usize = 1 << 27;
/// The most floats that all convolutions together make of one observation.
const MAX_MAPS: usize = 1 << 26;

/// The channels, kernel and stride of each convolution on one image.
type Filters = Vec<[usize; 3]>;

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
        activation: Activation,
    },
    /// Convolutions on each image, and then the dense layers.
    Cnn {
        filters: Vec<Filters>,
        hidden: Vec<usize>,
        activation: Activation,
    },
    /// The user's own network.
    User,
}

impl Architecture {
    /// Each image's convolutions, the hidden layers and their activation. A linear model has none of them.
    fn sizes(&self) -> (&[Filters], &[usize], Option<Activation>) {
        match self {
            Self::Mlp { hidden, activation } => (&[], hidden, Some(*activation)),
            Self::Cnn { filters, hidden, activation } => (filters, hidden, Some(*activation)),
            _ => (&[], &[], None),
        }
    }

    /// The layers from what `encoder` writes to so many `outputs`, or none if this is no built-in network.
    ///
    /// Files hold the architecture and not this list, so a new layer needs a new field or variant to ask for it.
    pub fn layers(&self, encoder: &Encoder, outputs: usize) -> Vec<Layer> {
        if !matches!(self, Self::Linear | Self::Fourier { .. } | Self::Mlp { .. } | Self::Cnn { .. }) {
            return Vec::new();
        }
        let ((filters, hidden, activation), mut layers) = (self.sizes(), Vec::new());
        let activation = activation.map(|function| Layer::Activation { function });
        for (number, ((image, is_bytes), filters)) in encoder.images().zip(filters).enumerate() {
            layers.push(Layer::Image { picture: image.picture(), is_bytes });
            for (index, &sizes) in filters.iter().enumerate() {
                let (name, filter) = (format!("images.{number}.{index}"), images::filter(sizes));
                layers.push(Layer::Convolution { name, filter, reaches_edges: image.reaches_edges });
                layers.extend(activation.clone());
            }
            layers.push(Layer::Flatten);
        }
        layers.extend((!filters.is_empty()).then_some(Layer::Concatenate));
        for (index, &outputs) in hidden.iter().enumerate() {
            layers.push(Layer::Dense { name: format!("layers.{index}"), outputs });
            layers.extend(activation.clone());
        }
        layers.push(Layer::Dense { name: format!("layers.{}", hidden.len()), outputs });
        layers
    }

    pub(super) fn encoder(
        &self,
        space: &Space,
        images: &[Image],
        one_hot: OneHot,
        layout: &ActionLayout,
        features: Option<Features>,
    ) -> Result<Encoder> {
        let elements = space.elements();
        let coding = match *self {
            Self::Cnn { .. } | Self::User if !images.is_empty() => {
                Coding::Images(ImageLayout::new(space, images)?.into())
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
                let Some(actions) = layout.single_choice() else {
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
        let (filters, hidden, _) = self.sizes();
        if hidden.contains(&0) || filters.len() != encoder.images().count() {
            refuse!("{self:?} is not a valid network");
        }
        let width = RowWidth { floats: encoder.width.floats.saturating_add(extra), ..encoder.width };
        let inputs = encoder
            .table_size()
            .unwrap_or(width.floats.saturating_add(width.pixels.div_ceil(size_of::<f32>())));
        let (features, convolved) =
            convolution_sizes(encoder, filters, encoder.table_size().unwrap_or(width.floats))?;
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
                encoder.width.floats,
                head.outputs,
                &vec![head.constant; head.constants],
            )));
        }
        let mut network =
            Network::zeros(width, &self.layers(encoder, head.outputs), head.constants, SimdLevel::active());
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

/// The features that the encoder's images and a row of `floats` become, and the weights of the convolutions.
fn convolution_sizes(encoder: &Encoder, filters: &[Filters], floats: usize) -> Result<(usize, usize)> {
    let (mut features, mut weights, mut room) = (floats, 0_usize, MAX_MAPS);
    for ((image, is_bytes), sizes) in encoder.images().zip(filters) {
        let convolve = |input: Picture, filter: Filter| {
            let map = input.after(filter, image.reaches_edges)?;
            // Channels take room in sixteens.
            room = room.checked_sub(Picture { depth: map.depth.saturating_add(15) & !15, ..map }.size())?;
            let patch = input.planes * input.depth * filter.kernel * filter.kernel;
            weights = weights.saturating_add(patch.saturating_mul(filter.channels));
            Some(map)
        };
        let last = sizes.iter().copied().map(images::filter).try_fold(image.picture(), convolve);
        let Some(last) = last.filter(|_| !sizes.is_empty()) else {
            refuse!(
                "the convolutions {sizes:?} (channels, kernel, stride) do not fit an image of {} × {}, or make over \
                 {MAX_MAPS} values of it: set conv_layers, or leave policy to its default",
                image.height,
                image.width
            );
        };
        features = features + last.size() - if is_bytes { 0 } else { image.picture().size() };
    }
    Ok((features, weights))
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
