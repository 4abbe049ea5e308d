//! The images in an observation.

use serde::{Deserialize, Serialize};
use surefoot_env::{Dtype, Space};
use surefoot_nn::{Filter, Picture};

/// An array of bytes with two sides this long is taken for an image without being asked.
pub(crate) const MIN_SIDE: usize = 8;

/// One of the leaves of an observation space, read as an image. Its sizes are those of a [`Picture`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Image {
    pub leaf: usize,
    pub planes: usize,
    pub height: usize,
    pub width: usize,
    pub depth: usize,
    /// Whether its convolutions cover its last rows and columns. In files of version 1 they may stop short.
    pub reaches_edges: bool,
}

impl Image {
    pub fn picture(self) -> Picture {
        Picture { planes: self.planes, height: self.height, width: self.width, depth: self.depth }
    }
}

pub(crate) fn is_bytes(leaf: &Space) -> bool {
    matches!(leaf, Space::Box { dtype: Dtype::Uint8, .. })
}

pub(crate) fn could_be_image(leaf: &Space, min_side: usize) -> bool {
    let long_sides = leaf.shape().iter().filter(|&&side| side >= min_side).count();
    matches!(leaf, Space::Box { .. }) && leaf.shape().len() <= 4 && long_sides >= 2 && leaf.width() > 0
}

pub(crate) fn is_plainly_image(leaf: &Space) -> bool {
    is_bytes(leaf) && could_be_image(leaf, MIN_SIDE)
}

/// Whether observations from `space` call for a convolutional network.
pub(crate) fn has_pixels(space: &Space) -> bool {
    space.leaves().into_iter().any(is_plainly_image)
}

pub(crate) fn filter([channels, kernel, stride]: [usize; 3]) -> Filter {
    Filter { channels, kernel, stride }
}
