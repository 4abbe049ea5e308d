//! Dense layers, on top of convolutions if there are images. With neither it is a linear model.

use std::sync::Arc;

use rand::Rng;
use surefoot_simd::SimdLevel;

use crate::activation::Activation;
use crate::activation_layer::ActivationLayer;
use crate::buffer::{Buffer, padded, stride};
use crate::convolution_stack::{ConvolutionStack, ImageSpan};
use crate::dense::Dense;
use crate::feature_extractor::FeatureExtractor;
use crate::init::orthogonal;
use crate::kernel::pixels::PixelScale;
use crate::kernel::vector::copy;
use crate::layer::Layer;
use crate::layout::TensorLayout;
use crate::model::{Granularity, Model, Tape, Workspace};
use crate::row_layer::{LayerInputs, RowLayer};
use crate::rows::{RowWidth, RowsRef};

/// A multilayer perceptron or a convolutional network, followed in each row of outputs by learned constants.
#[derive(Clone)]
pub struct Network {
    inputs: RowWidth,
    extractor: Option<FeatureExtractor>,
    /// The layers after the extractor, and the last of them again.
    layers: Arc<[Box<dyn RowLayer>]>,
    last: Dense,
    constants: usize,
    /// Copies share them until one is edited.
    weights: Arc<Weights>,
}

#[derive(Clone)]
struct Weights {
    flat: Buffer,
    /// What each layer's backward pass reads. A layer that reads the inputs needs none.
    caches: Vec<Buffer>,
}

/// The activation at `index`, if the kernels around it apply it: after a convolution, or between two dense layers.
fn fused_activation(list: &[Layer], index: usize) -> Option<Activation> {
    match *list.get(index.checked_sub(1)?..)? {
        [Layer::Convolution { .. }, Layer::Activation { function }, ..]
        | [Layer::Dense { .. }, Layer::Activation { function }, Layer::Dense { .. }, ..] => Some(function),
        _ => None,
    }
}

impl Network {
    /// The network of `list` with all parameters zero, running on the instruction set `level`.
    ///
    /// The list has to end with a dense layer, and its convolutions have to fit their images.
    pub fn zeros(inputs: RowWidth, list: &[Layer], constants: usize, level: SimdLevel) -> Self {
        let (mut stacks, mut extractor, mut last) = (Vec::new(), None, None);
        let mut layers = Vec::<Box<dyn RowLayer>>::new();
        // The inputs that images have taken, the width of the value so far, and the parameters so far.
        let (mut taken, mut width, mut end) = (RowWidth::default(), inputs.floats, 0);
        for (index, layer) in list.iter().enumerate() {
            let [before, after] = [index.wrapping_sub(1), index + 1].map(|at| fused_activation(list, at));
            match *layer {
                Layer::Image { picture, is_bytes } => {
                    let taken = if is_bytes { &mut taken.pixels } else { &mut taken.floats };
                    let span = *taken..*taken + picture.size();
                    *taken = span.end;
                    let span = if is_bytes { ImageSpan::Pixels(span) } else { ImageSpan::Floats(span) };
                    stacks.push(ConvolutionStack::new(picture, span, level));
                }
                Layer::Convolution { ref name, filter, reaches_edges } => {
                    let stack = stacks.last_mut().expect("a convolution must follow an image");
                    end = stack.push(name, filter, reaches_edges, after, end);
                }
                Layer::Concatenate => {
                    let joined =
                        FeatureExtractor::new(std::mem::take(&mut stacks), taken.floats..inputs.floats);
                    width = extractor.insert(joined).features;
                }
                Layer::Dense { ref name, outputs } => {
                    let dense = Dense::new(name, [width, outputs], [before, after], end, level);
                    (width, end) = (outputs, dense.span().end);
                    layers.push(Box::new(last.insert(dense).clone()));
                }
                Layer::Activation { .. } if fused_activation(list, index).is_some() => {}
                Layer::Activation { function } => {
                    assert!(stacks.is_empty(), "an image's activation must follow a convolution");
                    layers.push(Box::new(ActivationLayer { function, width, level }));
                }
                // Each stack of convolutions ends with it.
                Layer::Flatten => {}
            }
        }
        let last = last
            .filter(|_| matches!(list.last(), Some(Layer::Dense { .. })))
            .expect("the last layer must be dense");
        let weights = Weights {
            flat: Buffer::zeros(end + padded(constants)),
            caches: vec![Buffer::default(); layers.len()],
        };
        let mut network =
            Self { inputs, extractor, layers: layers.into(), last, constants, weights: weights.into() };
        network.edit(&mut |_| ());
        network
    }

    /// Makes the weights orthogonal, with gain √2 between a first hidden layer and the last layer.
    pub fn initialize(&mut self, [first_gain, last_gain]: [f32; 2], constants: f32, rng: &mut impl Rng) {
        let (tensors, mut values, mut done) = (self.tensors(), Vec::new(), 0);
        let matrices = tensors.iter().filter(|tensor| tensor.shape.len() > 1).count();
        for tensor in &tensors {
            if let &[rows, _, ..] = &tensor.shape[..] {
                done += 1;
                let gain = match done {
                    _ if done == matrices => last_gain,
                    1 => first_gain,
                    _ => std::f32::consts::SQRT_2,
                };
                values.extend(orthogonal(rows, tensor.size() / rows, gain, rng));
            } else {
                values.resize(
                    values.len() + tensor.size(),
                    if tensor.name == "constants" { constants } else { 0.0 },
                );
            }
        }
        self.set_parameters(&self.import(&values));
    }

    /// Whether layer `index` reads anything but the network's inputs, which have no gradient.
    fn has_layers_before(&self, index: usize) -> bool {
        index > 0 || self.extractor.is_some()
    }

    /// What layer `index` has read on the `tape`, and what it gave unless it is the last.
    fn kept<'a>(&'a self, tape: &'a Tape, index: usize) -> (LayerInputs<'a>, &'a [f32]) {
        let inputs = LayerInputs { flat: &self.weights.flat, rows: tape.rows, x: &tape.inputs[index] };
        (inputs, tape.inputs.get(index + 1).map_or(&[], |y| y))
    }

    /// Packs the last layer's padded rows `z`, and the constants of `flat`, into `outputs`.
    fn pack_outputs(&self, z: &[f32], flat: &[f32], outputs: &mut [f32]) {
        let last = &self.last;
        let constants = &flat[last.span().end..][..self.constants];
        let (z_stride, width) = (stride(last.outputs), self.outputs());
        let (mut from, mut to) = (0, 0);
        while to < outputs.len() {
            let (computed, constant) = outputs[to..to + width].split_at_mut(last.outputs);
            copy(computed, &z[from..from + last.outputs]);
            if !constants.is_empty() {
                copy(constant, constants);
            }
            (from, to) = (from + z_stride, to + width);
        }
    }
}

impl Model for Network {
    fn inputs(&self) -> RowWidth {
        self.inputs
    }

    fn outputs(&self) -> usize {
        self.last.outputs + self.constants
    }

    fn parameters(&self) -> &[f32] {
        &self.weights.flat
    }

    fn edit(&mut self, change: &mut dyn FnMut(&mut [f32])) {
        let Weights { flat, caches } = Arc::make_mut(&mut self.weights);
        change(flat);
        self.extractor.iter_mut().for_each(|extractor| extractor.transpose_weights(flat));
        for (layer, cache) in self.layers.iter().zip(caches).skip(self.extractor.is_none().into()) {
            layer.prepare(flat, cache);
        }
    }

    fn tensors(&self) -> Vec<TensorLayout> {
        let layers = self.layers.iter().flat_map(|layer| layer.tensors());
        let constants = TensorLayout::constants(self.constants, self.last.span().end);
        self.extractor.iter().flat_map(FeatureExtractor::tensors).chain(layers).chain(constants).collect()
    }

    fn granularity(&self) -> Granularity {
        let light = Granularity::of_light_rows(self.weights.flat.len());
        // With images the weights are far larger than the caches, so each visit to them has to serve many rows.
        self.extractor.as_ref().map_or(light, |extractor| Granularity {
            tile_rows: 128,
            shard_rows: 128,
            pair_rows: 16,
            row_work: light.row_work + extractor.work(),
        })
    }

    fn scale_pixels(&mut self, scale: Option<Arc<PixelScale>>) {
        self.extractor.iter_mut().for_each(|extractor| extractor.pixel_scale.clone_from(&scale));
    }

    fn forward(
        &self,
        inputs: RowsRef,
        rows: &[u32],
        tape: &mut Tape,
        workspace: &mut Workspace,
        outputs: &mut [f32],
    ) {
        let count = rows.len();
        match &self.extractor {
            Some(extractor) => {
                tape.prepare(self.layers.len(), count);
                extractor.forward(&self.weights.flat, inputs, rows, tape, &mut workspace.image[0]);
            }
            None => tape.start(self.layers.len(), inputs, rows, stride(self.inputs.floats)),
        }
        let (flat, hidden) = (&*self.weights.flat, self.layers.len() - 1);
        for (index, layer) in self.layers[..hidden].iter().enumerate() {
            let (before, after) = tape.inputs.split_at_mut(index + 1);
            let y = after[0].grow(count * stride(layer.widths()[1]));
            layer.forward(LayerInputs { flat, rows: count, x: &before[index] }, y);
        }
        let z = workspace.dense[0].grow(count * stride(self.last.outputs));
        self.last.forward(self.kept(tape, hidden).0, z);
        self.pack_outputs(z, &self.weights.flat, outputs);
    }

    fn backward(&self, tape: &Tape, workspace: &mut Workspace, cotangent: &[f32], gradient: &mut [f32]) {
        let (rows, last) = (tape.rows, &self.last);
        let [dz, dx] = &mut workspace.dense;
        let (mut dz, mut dx) = (dz, dx);
        let (z_stride, width) = (stride(last.outputs), self.outputs());
        let padded_rows = dz.grow(rows * z_stride);
        padded_rows.fill(0.0);
        for row in 0..rows {
            copy(
                &mut padded_rows[row * z_stride..][..last.outputs],
                &cotangent[row * width..][..last.outputs],
            );
        }
        for (index, total) in gradient[last.span().end..][..self.constants].iter_mut().enumerate() {
            *total += cotangent[last.outputs + index..].iter().step_by(width).sum::<f32>();
        }
        for (index, layer) in self.layers.iter().enumerate().rev() {
            let (inputs, y) = self.kept(tape, index);
            let wanted = self.has_layers_before(index).then(|| dx.grow(rows * stride(layer.widths()[0])));
            layer.backward(inputs, y, &self.weights.caches[index], dz, gradient, wanted);
            std::mem::swap(&mut dz, &mut dx);
        }
        if let Some(extractor) = &self.extractor {
            extractor.backward(&self.weights.flat, tape, &mut workspace.image, dz, gradient);
        }
    }

    fn tangent(&self, tape: &Tape, workspace: &mut Workspace, direction: &[f32], outputs: &mut [f32]) {
        let rows = tape.rows;
        let [dx, dz] = &mut workspace.dense;
        let (mut dx, mut dz) = (dx, dz);
        if let Some(extractor) = &self.extractor {
            let features = dx.grow(rows * stride(extractor.features));
            extractor.tangent(&self.weights.flat, tape, &mut workspace.image, direction, features);
        }
        for (index, layer) in self.layers.iter().enumerate() {
            let ((inputs, y), moved) =
                (self.kept(tape, index), self.has_layers_before(index).then_some(&**dx));
            layer.tangent(inputs, y, direction, moved, dz.grow(rows * stride(layer.widths()[1])));
            std::mem::swap(&mut dx, &mut dz);
        }
        self.pack_outputs(dx, direction, outputs);
    }

    fn rescale_outputs(&mut self, first: usize, factor: f32, shift: f32) -> bool {
        let index = self.layers.len() - 1;
        let needs_cache = self.has_layers_before(index);
        let Weights { flat, caches } = Arc::make_mut(&mut self.weights);
        self.last.rescale(flat, first, factor, shift);
        if needs_cache {
            self.last.prepare(flat, &mut caches[index]);
        }
        true
    }

    fn duplicate(&self) -> Box<dyn Model> {
        Box::new(self.clone())
    }
}
