//! One convolutional layer on one image: where its parameters lie, and its share of each pass.
//!
//! Nothing is copied into patches. A table of offsets lets the matrix product read each patch in place,
//! whatever the image's layout.

use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;
use surefoot_simd::SimdLevel;

use crate::buffer::{Buffer, padded};
use crate::kernel::narrow::add_rows;
use crate::kernel::places::Listed;
use crate::kernel::product::{Finish, Product, Start};
use crate::layout::TensorLayout;

/// A square convolution without padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Filter {
    /// The channels that it makes.
    pub channels: usize,
    /// The side of its patches.
    pub kernel: usize,
    /// The distance between its patches.
    pub stride: usize,
}

impl Filter {
    /// The patches along a side of an image, if there is room for one.
    ///
    /// If it `reaches_edges`, a last patch ends at the edge wherever the strides would stop short of it.
    pub fn positions(self, side: usize, reaches_edges: bool) -> Option<usize> {
        let is_sound = self.channels > 0 && self.kernel > 0 && self.stride > 0;
        let room = side.checked_sub(self.kernel).filter(|_| is_sound)?;
        Some(1 + if reaches_edges { room.div_ceil(self.stride) } else { room / self.stride })
    }
}

/// How an image lies in memory: `planes` one after another, each with `depth` channels side by side.
///
/// Channels-first is a plane per channel, and channels-last is one plane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Picture {
    /// The number of planes.
    pub planes: usize,
    /// Rows in a plane.
    pub height: usize,
    /// Pixels in a row.
    pub width: usize,
    /// Channels in a pixel.
    pub depth: usize,
}

impl Picture {
    /// The number of values.
    pub fn size(self) -> usize {
        [self.height, self.width, self.depth].into_iter().fold(self.planes, usize::saturating_mul)
    }

    /// What `filter` makes of it, if it fits.
    pub fn after(self, filter: Filter, reaches_edges: bool) -> Option<Self> {
        let [height, width] = [self.height, self.width].map(|side| filter.positions(side, reaches_edges));
        Some(Self { planes: 1, height: height?, width: width?, depth: filter.channels })
    }
}

struct Offsets {
    /// Where each patch starts in the input, and where each weight's element lies within a patch.
    patches: Vec<u32>,
    elements: Vec<u32>,
    /// Multiples of the output's padded depth, and of 1.
    pitches: Vec<u32>,
    units: Vec<u32>,
}

/// The output is channels-last, with each pixel padded to whole vectors. So is the input of all but the first.
#[derive(Clone)]
pub(crate) struct Convolution {
    input: Picture,
    pub output: Picture,
    kernel: usize,
    is_first: bool,
    offsets: Arc<Offsets>,
    /// A padded row of output channels per element of a patch.
    weights: Range<usize>,
    pub bias: Range<usize>,
    level: SimdLevel,
}

impl Convolution {
    pub fn new(
        [input, output]: [Picture; 2],
        filter: Filter,
        is_first: bool,
        offset: usize,
        level: SimdLevel,
    ) -> Self {
        let (Filter { kernel, stride, .. }, Picture { height, width, depth, .. }) = (filter, input);
        let pitch = if is_first { depth } else { padded(depth) };
        let channels = input.planes * depth;
        let element = |index: usize| {
            // Weights follow the input's own order, so that neighbours share cache lines.
            let (channel, pixel) = match is_first {
                true => (index / (kernel * kernel), index % (kernel * kernel)),
                false => (index % channels, index / channels),
            };
            ((channel / depth * height + pixel / kernel) * width + pixel % kernel) * pitch + channel % depth
        };
        let start = |position: usize, side: usize| (position * stride).min(side - kernel);
        let patch = |index: usize| {
            (start(index / output.width, height) * width + start(index % output.width, width)) * pitch
        };
        let table =
            |len: usize, offset: &dyn Fn(usize) -> usize| (0..len).map(|at| offset(at) as u32).collect();
        let (pixels, elements) = (output.height * output.width, channels * kernel * kernel);
        let offsets = Offsets {
            patches: table(pixels, &patch),
            elements: table(elements, &element),
            pitches: table(pixels.max(elements), &|index| index * padded(output.depth)),
            units: table(output.depth, &|index| index),
        };
        let end = offset + elements * padded(output.depth);
        let (weights, bias) = (offset..end, end..end + padded(output.depth));
        Self { input, output, kernel, is_first, offsets: offsets.into(), weights, bias, level }
    }

    fn pitch(&self) -> usize {
        padded(self.output.depth)
    }

    /// Floats in the output, with its padding.
    pub fn size(&self) -> usize {
        self.offsets.patches.len() * self.pitch()
    }

    /// The multiplications for one image.
    pub fn work(&self) -> usize {
        self.offsets.patches.len() * self.weights.len()
    }

    pub fn tensors(&self, name: &str) -> [TensorLayout; 2] {
        let (channels, side, pitch) = (self.input.planes * self.input.depth, self.kernel, self.pitch());
        let (channel, pixel) =
            if self.is_first { (side * side * pitch, pitch) } else { (pitch, channels * pitch) };
        let weight = TensorLayout {
            name: format!("{name}.weight"),
            shape: vec![self.output.depth, channels, side, side],
            offset: self.weights.start,
            strides: vec![1, channel, side * pixel, pixel],
        };
        [weight, TensorLayout::vector(format!("{name}.bias"), self.output.depth, self.bias.start)]
    }

    /// Writes the weights with a padded patch per output channel, as [`Convolution::pull_back`] needs them.
    pub fn transpose_weights(&self, flat: &[f32], transposed: &mut Buffer) {
        let (channels, area) = (self.input.depth, self.kernel * self.kernel);
        let to = transposed.grow(self.output.depth * area * padded(channels));
        for (pixel, block) in flat[self.weights.clone()].chunks(channels * self.pitch()).enumerate() {
            for output in 0..self.output.depth {
                // The rows of a patch go apart, as each is a product of its own.
                let at =
                    (pixel / self.kernel * self.output.depth + output) * self.kernel + pixel % self.kernel;
                let from = block[output..].iter().step_by(self.pitch());
                to[at * padded(channels)..].iter_mut().zip(from).for_each(|(to, from)| *to = *from);
            }
        }
    }

    /// z = finish(x∗W + b), with W and b taken from `flat`.
    pub fn affine(&self, flat: &[f32], x: &[f32], finish: Finish, z: &mut [f32]) {
        self.multiply(flat, x, Start::Bias(&flat[self.bias.clone()]), finish, z);
    }

    /// z = finish(z + x∗W), with W taken from `flat`.
    pub fn add_linear(&self, flat: &[f32], x: &[f32], finish: Finish, z: &mut [f32]) {
        self.multiply(flat, x, Start::Keep, finish, z);
    }

    fn multiply(&self, flat: &[f32], x: &[f32], start: Start, finish: Finish, z: &mut [f32]) {
        let Offsets { patches, elements, .. } = &*self.offsets;
        self.product((patches, elements), x, &flat[self.weights.clone()], start, finish).write(self.level, z);
    }

    /// A product whose A is the matrix of patches or its transpose.
    fn product<'a>(
        &'a self,
        (a_rows, a_columns): (&'a [u32], &'a [u32]),
        a: &'a [f32],
        b: &'a [f32],
        start: Start<'a>,
        finish: Finish<'a>,
    ) -> Product<'a, Listed<'a>> {
        let (places, pitch) = (Listed { a_rows, a_columns, c_rows: &self.offsets.pitches }, self.pitch());
        let (rows, depth) = (a_rows.len(), a_columns.len());
        Product { rows, depth, columns: pitch, a, b, b_stride: pitch, places, start, finish }
    }

    /// Writes to `dx` the gradient in the input, given `dz`, the one in the sums.
    pub fn pull_back(&self, transposed: &[f32], dz: &[f32], dx: &mut [f32]) {
        let Offsets { patches, pitches, units, .. } = &*self.offsets;
        let pitch = padded(self.input.depth);
        let columns = self.kernel * pitch;
        dx.fill(0.0);
        for row in 0..self.kernel {
            Product {
                rows: patches.len(),
                depth: units.len(),
                columns,
                a: dz,
                b: &transposed[row * units.len() * columns..],
                b_stride: columns,
                places: Listed { a_rows: pitches, a_columns: units, c_rows: patches },
                start: Start::Zero,
                finish: Finish::Add,
            }
            .write(self.level, &mut dx[row * self.input.width * pitch..]);
        }
    }

    pub fn add_gradient(&self, x: &[f32], dz: &[f32], gradient: &mut [f32]) {
        let Offsets { patches, elements, .. } = &*self.offsets;
        self.product((elements, patches), x, dz, Start::Keep, Finish::Store)
            .write(self.level, &mut gradient[self.weights.clone()]);
        add_rows(self.level, &dz[..self.size()], self.pitch(), &mut gradient[self.bias.clone()]);
    }
}
