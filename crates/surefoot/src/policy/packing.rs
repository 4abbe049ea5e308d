//! The compact form of an observation with images: images of bytes stay bytes, and come first.

use std::ops::Range;

use serde::Serialize;
use surefoot_env::Space;
use surefoot_nn::pixels::{self, PixelScale};

use super::images::{Image, is_bytes};
use super::normalizer::{CLIP, Normalizer};
use crate::error::{Result, refuse};

/// Where a leaf of the observation space lies in a row of a network's inputs.
#[derive(Clone, Debug, Serialize)]
pub struct Slot {
    /// Its floats.
    pub span: Range<usize>,
    /// Whether each of them holds four pixels.
    pub is_packed: bool,
    /// If it is an image: its planes, height, width, and channels side by side.
    pub picture: Option<[usize; 4]>,
    /// Whether the built-in convolutions add a last patch at each edge that their strides would miss.
    pub reaches_edges: bool,
}

pub(super) struct Packing {
    pub images: Vec<Image>,
    /// The raw elements of each image, and how many images are packed.
    pub spans: Vec<Range<usize>>,
    pub packed: usize,
    /// The floats that the packed images take.
    pub words: usize,
    /// The raw element behind each float after them: the other images, and then everything else.
    pub floats: Vec<usize>,
}

/// The leaves' indices in the order of the inputs.
pub(super) fn order(space: &Space, images: &[Image]) -> Vec<usize> {
    let others = (0..space.leaves().len()).filter(|&leaf| images.iter().all(|image| image.leaf != leaf));
    images.iter().map(|image| image.leaf).chain(others).collect()
}

/// Each leaf's slot, in the space's own order.
pub(super) fn slots(space: &Space, images: &[Image]) -> Vec<Slot> {
    let (leaves, mut end) = (space.leaves(), 0);
    let mut slots =
        vec![Slot { span: 0..0, is_packed: false, picture: None, reaches_edges: false }; leaves.len()];
    for (index, leaf) in order(space, images).into_iter().enumerate() {
        let picture =
            images.get(index).map(|image| image.picture()).map(|p| [p.planes, p.height, p.width, p.depth]);
        let is_packed = picture.is_some() && is_bytes(leaves[leaf]);
        let width = match is_packed {
            true => pixels::words(leaves[leaf].width()),
            false => leaves[leaf].elements().iter().map(|element| element.choices().unwrap_or(1)).sum(),
        };
        let reaches_edges = images.get(index).is_some_and(|image| image.reaches_edges);
        slots[leaf] = Slot { span: end..end + width, is_packed, picture, reaches_edges };
        end += width;
    }
    slots
}

impl Packing {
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
        let packed = images.iter().filter(|image| is_bytes(leaves[image.leaf].0)).count();
        Ok(Self {
            words: spans[..packed].iter().map(|span| pixels::words(span.len())).sum(),
            floats: order(space, images)[packed..].iter().flat_map(|&leaf| leaves[leaf].1.clone()).collect(),
            images: images.into(),
            spans,
            packed,
        })
    }

    pub fn width(&self) -> usize {
        self.words + self.floats.len()
    }

    /// The floats that the images take.
    pub fn image_width(&self) -> usize {
        self.words + self.spans[self.packed..].iter().map(Range::len).sum::<usize>()
    }

    /// Each packed image's raw elements, and the floats that hold it.
    fn packed_spans(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        self.spans[..self.packed].iter().scan(0, |end, raw| {
            let start = std::mem::replace(end, *end + pixels::words(raw.len()));
            Some((raw.clone(), start..*end))
        })
    }

    pub fn pack(&self, raw: &[f32], row: &mut [f32]) {
        self.packed_spans().for_each(|(from, to)| pixels::pack(&raw[from], &mut row[to]));
        row[self.words..].iter_mut().zip(&self.floats).for_each(|(value, &element)| *value = raw[element]);
    }

    pub fn unpack(&self, row: &[f32], raw: &mut [f32]) {
        self.packed_spans().for_each(|(to, from)| {
            surefoot_nn::wide::convert::<u8>(bytemuck::cast_slice(&row[from]), &mut raw[to])
        });
        row[self.words..].iter().zip(&self.floats).for_each(|(&value, &element)| raw[element] = value);
    }

    /// The part of `normalizer` that the network applies itself, so that pixels can stay bytes until then.
    pub fn pixel_scale(&self, normalizer: &Normalizer) -> PixelScale {
        let [mean, scale] = [&normalizer.mean, &normalizer.scale].map(|values| {
            let mut bytes = vec![0.0; self.words * size_of::<f32>()];
            for (raw, words) in self.packed_spans() {
                bytes[words.start * size_of::<f32>()..][..raw.len()].copy_from_slice(&values[raw]);
            }
            bytes
        });
        PixelScale { mean, scale, clip: CLIP }
    }
}
