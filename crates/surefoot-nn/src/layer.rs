//! A network as a list of layers. The kernels here, the ONNX export and the PyTorch mirror all read this one list.
//!
//! `docs/architecture.md` has the steps for adding a kind of layer.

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
    /// A nonlinearity. Within an image's layers it has to follow a convolution.
    Activation {
        /// Which one.
        function: Activation,
    },
}
