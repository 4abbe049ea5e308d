//! Where an observation's images lie in a row: images of bytes among its pixels, and others first among its floats.

use std::ops::Range;

use serde::Serialize;
use surefoot_base::{Result, refuse};
use surefoot_env::Space;
use surefoot_nn::pixels::{self, PixelScale};
use surefoot_nn::{Picture, RowWidth, Rows, RowsRef};

use super::images::{Image, is_bytes};
use super::normalizer::{CLIP, Normalizer};

/// Where a leaf of the observation space lies in a row of a network's inputs.
#[derive(Clone, Debug, Serialize)]
pub struct Slot {
    /// Whether it is among the row's pixels, and not among its floats.
    pub is_bytes: bool,
    /// Its place there.
    pub span: Range<usize>,
    /// Its layout, if it is an image.
    pub picture: Option<Picture>,
}

pub(super) struct ImageLayout {
    pub images: Vec<Image>,
    /// The raw elements of each image, and how many of the images are bytes.
    pub spans: Vec<Range<usize>>,
    pub byte_images: usize,
    /// The pixels of those together.
    pub pixels: usize,
    /// The raw element behind each float: the other images, and then everything else.
    pub floats: Vec<usize>,
}

/// The leaves' indices in the order of the inputs.
pub(super) fn order(space: &Space, images: &[Image]) -> Vec<usize> {
    let others = (0..space.leaves().len()).filter(|&leaf| images.iter().all(|image| image.leaf != leaf));
    images.iter().map(|image| image.leaf).chain(others).collect()
}

/// Each leaf's slot, in the space's own order.
pub(super) fn slots(space: &Space, images: &[Image]) -> Vec<Slot> {
    let (leaves, mut taken) = (space.leaves(), RowWidth::default());
    let mut slots = vec![Slot { is_bytes: false, span: 0..0, picture: None }; leaves.len()];
    for (index, leaf) in order(space, images).into_iter().enumerate() {
        let picture = images.get(index).map(|image| image.picture());
        let is_bytes = picture.is_some() && is_bytes(leaves[leaf]);
        let end = if is_bytes { &mut taken.pixels } else { &mut taken.floats };
        let start = *end;
        *end += leaves[leaf].elements().iter().map(|element| element.choices().unwrap_or(1)).sum::<usize>();
        slots[leaf] = Slot { is_bytes, span: start..*end, picture };
    }
    slots
}

impl ImageLayout {
    pub fn new(space: &Space, images: &[Image]) -> Result<Self> {
        let leaves = space.leaf_spans();
        let fits = |image: &Image| {
            leaves.get(image.leaf).is_some_and(|(leaf, span)| {
                matches!(leaf, Space::Box { .. }) && !span.is_empty() && span.len() == image.picture().size()
            })
        };
        let rank = |image: &Image| (!is_bytes(leaves[image.leaf].0), image.leaf);
        if !images.iter().all(fits) || !images.is_sorted_by(|a, b| rank(a) < rank(b)) {
            refuse!("its images do not fit the observation space {space}");
        }
        let spans: Vec<_> = images.iter().map(|image| leaves[image.leaf].1.clone()).collect();
        let byte_images = images.iter().filter(|image| is_bytes(leaves[image.leaf].0)).count();
        Ok(Self {
            pixels: spans[..byte_images].iter().map(Range::len).sum(),
            floats: order(space, images)[byte_images..]
                .iter()
                .flat_map(|&leaf| leaves[leaf].1.clone())
                .collect(),
            images: images.into(),
            spans,
            byte_images,
        })
    }

    pub fn width(&self) -> RowWidth {
        RowWidth { pixels: self.pixels, floats: self.floats.len() }
    }

    /// The floats that images take.
    pub fn image_floats(&self) -> usize {
        self.spans[self.byte_images..].iter().map(Range::len).sum()
    }

    /// Each byte image's raw elements, and its place among the pixels.
    fn byte_spans(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        self.spans[..self.byte_images].iter().scan(0, |end, raw| {
            let start = std::mem::replace(end, *end + raw.len());
            Some((raw.clone(), start..*end))
        })
    }

    /// Adds one `raw` observation to `rows`.
    pub fn push(&self, raw: &[f32], rows: &mut Rows) {
        let start = rows.pixels.len();
        rows.pixels.resize(start + self.pixels, 0);
        self.byte_spans().for_each(|(from, to)| pixels::to_bytes(&raw[from], &mut rows.pixels[start..][to]));
        rows.floats.extend(self.floats.iter().map(|&element| raw[element]));
    }

    /// Writes the `raw` observation behind one `row`.
    pub fn write_raw(&self, row: RowsRef, raw: &mut [f32]) {
        self.byte_spans().for_each(|(to, from)| surefoot_nn::wide::convert(&row.pixels[from], &mut raw[to]));
        row.floats.iter().zip(&self.floats).for_each(|(&value, &element)| raw[element] = value);
    }

    /// The part of `normalizer` that the network applies itself, so that pixels can stay bytes until then.
    pub fn pixel_scale(&self, normalizer: &Normalizer) -> PixelScale {
        let of_pixels =
            |values: &[f32]| self.byte_spans().map(|(raw, _)| &values[raw]).collect::<Vec<_>>().concat();
        PixelScale { mean: of_pixels(&normalizer.mean), scale: of_pixels(&normalizer.scale), clip: CLIP }
    }
}
