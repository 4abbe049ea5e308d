//! A stack of convolutions on one image of the inputs. Each image goes through all layers while it is in cache.

use surefoot_simd::{SimdLevel, with_simd};

use crate::activation::Activation;
use crate::buffer::{Buffer, padded};
use crate::convolution::{Convolution, Filter, Picture};
use crate::kernel::pixels::{self, PixelScale};
use crate::kernel::product::Finish;
use crate::layout::TensorLayout;

/// An image among a network's inputs, and the convolutions that read it.
#[derive(Clone, Debug, PartialEq)]
pub struct TowerShape {
    /// Its layout.
    pub picture: Picture,
    /// Whether it is [packed](pixels::pack) bytes, and not floats.
    pub is_packed: bool,
    /// At least one.
    pub filters: Vec<Filter>,
    /// Whether each layer has a last patch at the edges that its strides would miss.
    pub reaches_edges: bool,
}

impl TowerShape {
    /// The floats that the image takes in a row of inputs.
    pub fn words(&self) -> usize {
        if self.is_packed { pixels::words(self.picture.size()) } else { self.picture.size() }
    }

    /// The image and each layer's output, if every filter fits.
    pub fn pictures(&self) -> Option<Vec<Picture>> {
        let mut pictures = vec![self.picture];
        for &filter in &self.filters {
            pictures.push(pictures[pictures.len() - 1].after(filter, self.reaches_edges)?);
        }
        (pictures.len() > 1).then_some(pictures)
    }
}

/// What a tower's passes read besides their data.
#[derive(Clone, Copy)]
pub(crate) struct Setting<'a> {
    pub parameters: &'a [f32],
    pub activation: Activation,
    pub pixels: Option<&'a PixelScale>,
}

/// A tower keeps one trace per image: the image as it came, then each layer's output.
#[derive(Clone)]
pub(crate) struct Tower {
    shape: TowerShape,
    /// Where its image starts in a row of inputs.
    offset: usize,
    layers: Vec<Convolution>,
    transposed: Vec<Buffer>,
    /// Where each part of a trace starts, and where the last ends.
    cuts: Vec<usize>,
    level: SimdLevel,
}

impl Tower {
    pub fn new(shape: &TowerShape, offset: usize, mut parameters: usize, level: SimdLevel) -> Self {
        let (mut layers, mut cuts) = (Vec::<Convolution>::new(), vec![0, padded(shape.words())]);
        let pictures = shape.pictures().expect("the filters must fit the image");
        for (&filter, &pictures) in shape.filters.iter().zip(pictures.array_windows()) {
            let layer = Convolution::new(pictures, filter, layers.is_empty(), parameters, level);
            parameters = layer.bias.end;
            cuts.push(cuts[cuts.len() - 1] + layer.size());
            layers.push(layer);
        }
        Self {
            shape: shape.clone(),
            offset,
            transposed: vec![Buffer::default(); layers.len()],
            layers,
            cuts,
            level,
        }
    }

    fn last(&self) -> &Convolution {
        &self.layers[self.layers.len() - 1]
    }

    pub fn parameters_end(&self) -> usize {
        self.last().bias.end
    }

    /// The floats that it gives the dense layers, channels-last.
    pub fn features(&self) -> usize {
        self.last().output.size()
    }

    pub fn work(&self) -> usize {
        self.layers.iter().map(Convolution::work).sum()
    }

    pub fn trace_size(&self) -> usize {
        self.cuts[self.cuts.len() - 1]
    }

    pub fn tensors(&self, name: &str) -> Vec<TensorLayout> {
        self.layers
            .iter()
            .enumerate()
            .flat_map(|(index, layer)| layer.tensors(&format!("{name}.{index}")))
            .collect()
    }

    pub fn transpose_weights(&mut self, flat: &[f32]) {
        for (layer, transposed) in self.layers.iter().zip(&mut self.transposed).skip(1) {
            layer.transpose_weights(flat, transposed);
        }
    }

    /// What layer `index` reads. Bytes are scaled into `scratch`.
    fn input<'a>(
        &self,
        setting: Setting,
        trace: &'a [f32],
        index: usize,
        scratch: &'a mut Buffer,
    ) -> &'a [f32] {
        let stored = &trace[self.cuts[index]..self.cuts[index + 1]];
        if index > 0 || !self.shape.is_packed {
            return stored;
        }
        let values = scratch.grow(self.shape.picture.size());
        pixels::scale(stored, self.offset, setting.pixels, values);
        values
    }

    /// Copies the last layer's `output` to `features`, without its padding.
    fn flatten(&self, output: &[f32], features: &mut [f32]) {
        let depth = self.last().output.depth;
        if depth == padded(depth) {
            return features.copy_from_slice(&output[..features.len()]);
        }
        for (to, from) in features.chunks_exact_mut(depth).zip(output.chunks(padded(depth))) {
            to.copy_from_slice(&from[..depth]);
        }
    }

    pub fn forward(
        &self,
        setting: Setting,
        row: &[f32],
        trace: &mut [f32],
        scratch: &mut Buffer,
        features: &mut [f32],
    ) {
        trace[..self.shape.words()].copy_from_slice(&row[self.offset..][..self.shape.words()]);
        for (index, layer) in self.layers.iter().enumerate() {
            let (before, z) = trace.split_at_mut(self.cuts[index + 1]);
            let x = self.input(setting, before, index, scratch);
            layer.affine(setting.parameters, x, Finish::Activate(setting.activation), z);
        }
        self.flatten(&trace[self.cuts[self.layers.len()]..], features);
    }

    /// `cotangent` is the gradient in the features.
    pub fn backward(
        &self,
        setting: Setting,
        trace: &[f32],
        [scratch, dz, dx]: &mut [Buffer; 3],
        cotangent: &[f32],
        gradient: &mut [f32],
    ) {
        let (mut dz, mut dx, depth) = (dz, dx, self.last().output.depth);
        let pixels = dz.grow(self.last().size());
        if depth == padded(depth) {
            pixels.copy_from_slice(cotangent);
        } else {
            pixels.fill(0.0);
            for (to, from) in pixels.chunks_mut(padded(depth)).zip(cotangent.chunks_exact(depth)) {
                to[..depth].copy_from_slice(from);
            }
        }
        for (index, layer) in self.layers.iter().enumerate().rev() {
            let output = &trace[self.cuts[index + 1]..self.cuts[index + 2]];
            with_simd!(self.level, simd => setting.activation.chain_all(simd, dz, output));
            let x = self.input(setting, trace, index, scratch);
            layer.add_gradient(x, dz, gradient);
            if index > 0 {
                layer.pull_back(&self.transposed[index], dz, dx.grow(x.len()));
                std::mem::swap(&mut dz, &mut dx);
            }
        }
    }

    /// Writes the change of the `features` along `direction`.
    pub fn tangent(
        &self,
        setting: Setting,
        trace: &[f32],
        [scratch, dx, dz]: &mut [Buffer; 3],
        direction: &[f32],
        features: &mut [f32],
    ) {
        let (mut dx, mut dz) = (dx, dz);
        for (index, layer) in self.layers.iter().enumerate() {
            let finish = Finish::Chain(setting.activation, &trace[self.cuts[index + 1]..]);
            let (x, z) = (self.input(setting, trace, index, scratch), dz.grow(layer.size()));
            if index == 0 {
                layer.affine(direction, x, finish, z);
            } else {
                layer.affine(direction, x, Finish::Store, z);
                layer.add_linear(setting.parameters, dx, finish, z);
            }
            std::mem::swap(&mut dx, &mut dz);
        }
        self.flatten(dx, features);
    }
}
