//! Dense layers, on top of convolutions if there are images. With neither it is a linear model.

use std::sync::Arc;

use rand::Rng;
use surefoot_simd::SimdLevel;

use crate::buffer::{Buffer, padded, stride};
use crate::convolution_stack::{ConvolutionStack, ImageSpan};
use crate::dense::Dense;
use crate::feature_extractor::FeatureExtractor;
use crate::init::orthogonal;
use crate::kernel::pixels::PixelScale;
use crate::kernel::product::Finish;
use crate::kernel::vector::copy;
use crate::layer::Layer;
use crate::layout::TensorLayout;
use crate::model::{Granularity, Model, Tape, Workspace};
use crate::rows::{RowWidth, RowsRef};

/// A multilayer perceptron or a convolutional network, followed in each row of outputs by learned constants.
#[derive(Clone)]
pub struct Network {
    inputs: RowWidth,
    extractor: Option<FeatureExtractor>,
    layers: Vec<Dense>,
    constants: usize,
    /// Copies share them until one is edited.
    weights: Arc<Weights>,
}

#[derive(Clone)]
struct Weights {
    flat: Buffer,
    /// Each layer's weights as the backward pass reads them. A layer that reads the inputs needs none.
    transposed: Vec<Buffer>,
}

impl Network {
    /// The network of `list` with all parameters zero, running on the instruction set `level`.
    ///
    /// The list has to end with a dense layer, and its convolutions have to fit their images.
    pub fn zeros(inputs: RowWidth, list: &[Layer], constants: usize, level: SimdLevel) -> Self {
        let (mut stacks, mut extractor, mut layers) = (Vec::new(), None, Vec::<Dense>::new());
        // The inputs that images have taken, the width of the value so far, and the parameters so far.
        let (mut taken, mut width, mut end) = (RowWidth::default(), inputs.floats, 0);
        for (index, layer) in list.iter().enumerate() {
            let activation = Layer::activation_after(list, index);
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
                    end = stack.push(name, filter, reaches_edges, activation, end);
                }
                Layer::Concatenate => {
                    let joined =
                        FeatureExtractor::new(std::mem::take(&mut stacks), taken.floats..inputs.floats);
                    width = extractor.insert(joined).features;
                }
                Layer::Dense { ref name, outputs } => {
                    let dense = Dense::new(name, [width, outputs], activation, end, level);
                    (width, end) = (outputs, dense.span().end);
                    layers.push(dense);
                }
                // Each is part of the kernel before it.
                Layer::Flatten | Layer::Activation { .. } => {}
            }
        }
        assert!(matches!(list.last(), Some(Layer::Dense { .. })), "the last layer must be dense");
        let weights = Weights {
            flat: Buffer::zeros(end + padded(constants)),
            transposed: vec![Buffer::default(); layers.len()],
        };
        let mut network = Self { inputs, extractor, layers, constants, weights: weights.into() };
        network.edit(&mut |_| ());
        network
    }

    /// Makes the weights orthogonal, with gain √2 between a first hidden layer and the last layer.
    pub fn initialize(&mut self, [first_gain, last_gain]: [f32; 2], constants: f32, rng: &mut impl Rng) {
        let mut values = Vec::new();
        let weights: Vec<_> = self.tensors().into_iter().filter(|tensor| tensor.shape.len() > 1).collect();
        for (index, TensorLayout { shape, .. }) in weights.iter().enumerate() {
            let gain = match index {
                _ if index + 1 == weights.len() => last_gain,
                0 => first_gain,
                _ => std::f32::consts::SQRT_2,
            };
            values.extend(orthogonal(shape[0], shape[1..].iter().product(), gain, rng));
            values.resize(values.len() + shape[0], 0.0);
        }
        values.resize(values.len() + self.constants, constants);
        self.set_parameters(&self.import(&values));
    }

    fn last(&self) -> &Dense {
        &self.layers[self.layers.len() - 1]
    }

    /// Packs the last layer's padded rows `z`, and the constants of `flat`, into `outputs`.
    fn pack_outputs(&self, z: &[f32], flat: &[f32], outputs: &mut [f32]) {
        let last = self.last();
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
        self.last().outputs + self.constants
    }

    fn parameters(&self) -> &[f32] {
        &self.weights.flat
    }

    fn edit(&mut self, change: &mut dyn FnMut(&mut [f32])) {
        let Weights { flat, transposed } = Arc::make_mut(&mut self.weights);
        change(flat);
        self.extractor.iter_mut().for_each(|extractor| extractor.transpose_weights(flat));
        for (layer, transposed) in self.layers.iter().zip(transposed).skip(self.extractor.is_none().into()) {
            layer.transpose_weights(flat, transposed);
        }
    }

    fn tensors(&self) -> Vec<TensorLayout> {
        let layers = self.layers.iter().flat_map(Dense::tensors);
        let constants = TensorLayout::constants(self.constants, self.last().span().end);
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
        let hidden = self.layers.len() - 1;
        for (index, layer) in self.layers[..hidden].iter().enumerate() {
            let (before, after) = tape.inputs.split_at_mut(index + 1);
            let z = after[0].grow(count * stride(layer.outputs));
            layer.affine(&self.weights.flat, count, &before[index], Finish::activate(layer.activation), z);
        }
        let z = workspace.dense[0].grow(count * stride(self.last().outputs));
        self.last().affine(&self.weights.flat, count, &tape.inputs[hidden], Finish::Store, z);
        self.pack_outputs(z, &self.weights.flat, outputs);
    }

    fn backward(&self, tape: &Tape, workspace: &mut Workspace, cotangent: &[f32], gradient: &mut [f32]) {
        let (rows, last) = (tape.rows, self.last());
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
            let x = &tape.inputs[index];
            layer.add_gradient(rows, x, dz, gradient);
            if index > 0 || self.extractor.is_some() {
                let finish =
                    Finish::chain(self.layers[..index].last().and_then(|before| before.activation), x);
                layer.pull_back(
                    &self.weights.transposed[index],
                    rows,
                    dz,
                    finish,
                    dx.grow(rows * stride(layer.inputs)),
                );
                std::mem::swap(&mut dz, &mut dx);
            }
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
            // dz = x·dW + db + dx·W, and the network's input has no dx.
            let x = &tape.inputs[index];
            let finish =
                tape.inputs.get(index + 1).map_or(Finish::Store, |y| Finish::chain(layer.activation, y));
            let z = dz.grow(rows * stride(layer.outputs));
            if index == 0 && self.extractor.is_none() {
                layer.affine(direction, rows, x, finish, z);
            } else {
                layer.affine(direction, rows, x, Finish::Store, z);
                layer.add_linear(&self.weights.flat, rows, dx, finish, z);
            }
            std::mem::swap(&mut dx, &mut dz);
        }
        self.pack_outputs(dx, direction, outputs);
    }

    fn rescale_outputs(&mut self, first: usize, factor: f32, shift: f32) -> bool {
        let last = self.layers.len() - 1;
        let Weights { flat, transposed } = Arc::make_mut(&mut self.weights);
        self.layers[last].rescale(flat, first, factor, shift);
        if last > 0 || self.extractor.is_some() {
            self.layers[last].transpose_weights(flat, &mut transposed[last]);
        }
        true
    }

    fn duplicate(&self) -> Box<dyn Model> {
        Box::new(self.clone())
    }
}
