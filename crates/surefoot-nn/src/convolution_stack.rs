//! The convolutions on one image of the inputs. Each image goes through all of them while it is in cache.

use std::ops::Range;

use surefoot_simd::{SimdLevel, with_simd};

use crate::activation::Activation;
use crate::buffer::{Buffer, padded};
use crate::convolution::{Convolution, Filter, Picture};
use crate::kernel::{Finish, PixelScale, pixels};
use crate::layout::TensorLayout;
use crate::rows::RowsRef;

/// Where an image lies in a row of inputs.
#[derive(Clone)]
pub(crate) enum ImageSpan {
    Pixels(Range<usize>),
    Floats(Range<usize>),
}

/// What the passes read besides their data.
#[derive(Clone, Copy)]
pub(crate) struct Weights<'a> {
    pub flat: &'a [f32],
    pub pixel_scale: Option<&'a PixelScale>,
}

/// What a forward pass keeps of one image: its row of inputs, and each layer's output.
#[derive(Clone, Copy)]
pub(crate) struct Activations<'a> {
    pub row: RowsRef<'a>,
    pub maps: &'a [f32],
}

#[derive(Clone)]
struct StackLayer {
    name: String,
    convolution: Convolution,
    activation: Option<Activation>,
    /// Where its output is among the maps of one image.
    output: Range<usize>,
    transposed: Buffer,
}

#[derive(Clone)]
pub(crate) struct ConvolutionStack {
    picture: Picture,
    span: ImageSpan,
    layers: Vec<StackLayer>,
    level: SimdLevel,
}

impl ConvolutionStack {
    pub fn new(picture: Picture, span: ImageSpan, level: SimdLevel) -> Self {
        Self { picture, span, layers: Vec::new(), level }
    }

    /// Adds a layer whose parameters start at `offset`, and returns where they end.
    pub fn push(
        &mut self,
        name: &str,
        filter: Filter,
        reaches_edges: bool,
        activation: Option<Activation>,
        offset: usize,
    ) -> usize {
        let input = self.layers.last().map_or(self.picture, |last| last.convolution.output);
        let output = input.after(filter, reaches_edges).expect("the filters must fit the image");
        let convolution =
            Convolution::new([input, output], filter, self.layers.is_empty(), offset, self.level);
        let (output, end) = (self.maps_size()..self.maps_size() + convolution.size(), convolution.bias.end);
        self.layers.push(StackLayer {
            name: name.into(),
            convolution,
            activation,
            output,
            transposed: Buffer::default(),
        });
        end
    }

    fn last(&self) -> &StackLayer {
        self.layers.last().expect("an image must have a convolution")
    }

    /// The floats that it gives the dense layers, channels-last.
    pub fn features(&self) -> usize {
        self.last().convolution.output.size()
    }

    /// The multiplications for one image.
    pub fn work(&self) -> usize {
        self.layers.iter().map(|layer| layer.convolution.work()).sum()
    }

    /// The floats in the outputs of all layers for one image.
    pub fn maps_size(&self) -> usize {
        self.layers.last().map_or(0, |last| last.output.end)
    }

    pub fn tensors(&self) -> impl Iterator<Item = TensorLayout> {
        self.layers.iter().flat_map(|layer| layer.convolution.tensors(&layer.name))
    }

    pub fn transpose_weights(&mut self, flat: &[f32]) {
        for layer in self.layers.iter_mut().skip(1) {
            layer.convolution.transpose_weights(flat, &mut layer.transposed);
        }
    }

    /// What layer `index` reads. Bytes are scaled into `scratch`.
    fn input<'a>(
        &self,
        weights: Weights,
        Activations { row, maps }: Activations<'a>,
        index: usize,
        scratch: &'a mut Buffer,
    ) -> &'a [f32] {
        match &self.span {
            _ if index > 0 => &maps[self.layers[index - 1].output.clone()],
            ImageSpan::Floats(span) => &row.floats[span.clone()],
            ImageSpan::Pixels(span) => {
                let values = scratch.grow(span.len());
                pixels::scale(&row.pixels[span.clone()], span.start, weights.pixel_scale, values);
                values
            }
        }
    }

    /// Copies the last layer's `output` to `features`, without its padding.
    fn flatten(&self, output: &[f32], features: &mut [f32]) {
        let depth = self.last().convolution.output.depth;
        if depth == padded(depth) {
            return features.copy_from_slice(&output[..features.len()]);
        }
        for (to, from) in features.chunks_exact_mut(depth).zip(output.chunks(padded(depth))) {
            to.copy_from_slice(&from[..depth]);
        }
    }

    pub fn forward(
        &self,
        weights: Weights,
        row: RowsRef,
        maps: &mut [f32],
        scratch: &mut Buffer,
        features: &mut [f32],
    ) {
        for (index, layer) in self.layers.iter().enumerate() {
            let (earlier, z) = maps.split_at_mut(layer.output.start);
            let x = self.input(weights, Activations { row, maps: earlier }, index, scratch);
            layer.convolution.affine(weights.flat, x, Finish::activate(layer.activation), z);
        }
        self.flatten(&maps[self.last().output.clone()], features);
    }

    /// `cotangent` is the gradient in the features.
    pub fn backward(
        &self,
        weights: Weights,
        kept: Activations,
        [scratch, dz, dx]: &mut [Buffer; 3],
        cotangent: &[f32],
        gradient: &mut [f32],
    ) {
        let (mut dz, mut dx, depth) = (dz, dx, self.last().convolution.output.depth);
        let map = dz.grow(self.last().output.len());
        if depth == padded(depth) {
            map.copy_from_slice(cotangent);
        } else {
            map.fill(0.0);
            for (to, from) in map.chunks_mut(padded(depth)).zip(cotangent.chunks_exact(depth)) {
                to[..depth].copy_from_slice(from);
            }
        }
        for (index, layer) in self.layers.iter().enumerate().rev() {
            if let Some(activation) = layer.activation {
                with_simd!(self.level, simd => activation.chain_all(simd, dz, &kept.maps[layer.output.clone()]));
            }
            let x = self.input(weights, kept, index, scratch);
            layer.convolution.add_gradient(x, dz, gradient);
            if index > 0 {
                layer.convolution.pull_back(&layer.transposed, dz, dx.grow(x.len()));
                std::mem::swap(&mut dz, &mut dx);
            }
        }
    }

    /// Writes the change of the `features` along `direction`.
    pub fn tangent(
        &self,
        weights: Weights,
        kept: Activations,
        [scratch, dx, dz]: &mut [Buffer; 3],
        direction: &[f32],
        features: &mut [f32],
    ) {
        let (mut dx, mut dz) = (dx, dz);
        for (index, layer) in self.layers.iter().enumerate() {
            let finish = Finish::chain(layer.activation, &kept.maps[layer.output.clone()]);
            let (x, z) = (self.input(weights, kept, index, scratch), dz.grow(layer.output.len()));
            if index == 0 {
                layer.convolution.affine(direction, x, finish, z);
            } else {
                layer.convolution.affine(direction, x, Finish::Store, z);
                layer.convolution.add_linear(weights.flat, dx, finish, z);
            }
            std::mem::swap(&mut dx, &mut dz);
        }
        self.flatten(dx, features);
    }
}
