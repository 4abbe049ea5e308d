//! A network as a list of layers. The kernels here, the ONNX export and the PyTorch mirror all read this one list.
//!
//! A new kind of layer is a variant of [`Layer`]. The compiler then points at the kernels (`network.rs`) and at
//! `policy/onnx/network.rs` in the `surefoot` crate, and `python/surefoot/_torch/builtin.py` needs one more case.
//! `policy/architecture.rs` in the `surefoot` crate writes the lists.

use serde::Serialize;

use crate::activation::Activation;
use crate::convolution::{Filter, Picture};

/// One step of a network, which turns the value so far into the next.
///
/// Each image is an `Image`, its convolutions and a `Flatten`, and a `Concatenate` follows the last. Without
/// images, the first value is the row of floats.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Layer {
    /// Takes the next image of the inputs.
    Image {
        /// Its layout.
        picture: Picture,
        /// Whether it is among a row's pixels, and not among its floats.
        is_bytes: bool,
    },
    /// A convolution without padding.
    Convolution {
        /// Its tensors are `NAME.weight` and `NAME.bias`.
        name: String,
        /// Its sizes.
        filter: Filter,
        /// Whether it has a last patch at each edge that its strides would miss.
        reaches_edges: bool,
    },
    /// Sets the image's features aside, channels-last.
    Flatten,
    /// Joins the features of all images, and the floats that are in no image.
    Concatenate,
    /// y = Wx + b
    Dense {
        /// Its tensors are `NAME.weight` and `NAME.bias`.
        name: String,
        /// The length of y.
        outputs: usize,
    },
    /// A nonlinearity, right after a convolution or a dense layer.
    Activation {
        /// Which one.
        function: Activation,
    },
}

impl Layer {
    /// The activation among `layers` that follows the one at `index`. Kernels apply it in the same pass.
    pub(crate) fn activation_after(layers: &[Self], index: usize) -> Option<Activation> {
        if let Some(&Self::Activation { function }) = layers.get(index + 1) { Some(function) } else { None }
    }
}
