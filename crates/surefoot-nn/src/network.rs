//! Dense layers, on top of convolutions if there are images. With neither it is a linear model.

use std::sync::Arc;

use rand::Rng;

use crate::activation::Activation;
use crate::buffer::{Buffer, padded, stride};
use crate::dense::Dense;
use crate::init::orthogonal;
use crate::kernel::pixels::PixelScale;
use crate::kernel::product::Finish;
use crate::kernel::vector::copy;
use crate::layout::TensorLayout;
use crate::model::{Grain, Model, Tape, Workspace};
use crate::tower::TowerShape;
use crate::trunk::Trunk;
use surefoot_simd::SimdLevel;

/// The architecture of a [`Network`].
#[derive(Clone, Debug, PartialEq)]
pub struct NetworkShape {
    /// Floats in a row of inputs.
    pub inputs: usize,
    /// The images with which such a row starts.
    pub towers: Vec<TowerShape>,
    /// The width of each hidden layer.
    pub hidden: Vec<usize>,
    /// The nonlinearity after each hidden layer.
    pub activation: Activation,
    /// Outputs of the last layer.
    pub outputs: usize,
    /// Further outputs that are parameters themselves, the same for every row.
    pub constants: usize,
}

/// A multilayer perceptron or a convolutional network, followed in each row of outputs by learned constants.
#[derive(Clone)]
pub struct Network {
    inputs: usize,
    trunk: Option<Trunk>,
    layers: Vec<Dense>,
    activation: Activation,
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
    /// A network whose parameters are all zero, running on the instruction set `level`.
    pub fn zeros(shape: &NetworkShape, level: SimdLevel) -> Self {
        let trunk = (!shape.towers.is_empty())
            .then(|| Trunk::new(&shape.towers, shape.inputs, shape.activation, level));
        let first = trunk.as_ref().map_or((shape.inputs, 0), |trunk| (trunk.features, trunk.parameters));
        let mut layers = Vec::<Dense>::new();
        for (index, &outputs) in shape.hidden.iter().chain([&shape.outputs]).enumerate() {
            let (inputs, offset) = layers.last().map_or(first, |last| (last.outputs, last.span().end));
            layers.push(Dense::new(inputs, outputs, index == shape.hidden.len(), offset, level));
        }
        let weights = Weights {
            flat: Buffer::zeros(layers[layers.len() - 1].span().end + padded(shape.constants)),
            transposed: vec![Buffer::default(); layers.len()],
        };
        let NetworkShape { inputs, activation, constants, .. } = *shape;
        let mut network = Self { inputs, trunk, layers, activation, constants, weights: weights.into() };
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
    fn inputs(&self) -> usize {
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
        self.trunk.iter_mut().for_each(|trunk| trunk.transpose_weights(flat));
        for (layer, transposed) in self.layers.iter().zip(transposed).skip(self.trunk.is_none().into()) {
            layer.transpose_weights(flat, transposed);
        }
    }

    fn tensors(&self) -> Vec<TensorLayout> {
        let layers = self
            .layers
            .iter()
            .enumerate()
            .flat_map(|(index, layer)| layer.tensors(&format!("layers.{index}")));
        let constants = TensorLayout::constants(self.constants, self.last().span().end);
        self.trunk.iter().flat_map(Trunk::tensors).chain(layers).chain(constants).collect()
    }

    fn grain(&self) -> Grain {
        let light = Grain::of_light_rows(self.weights.flat.len());
        // With images the weights are far larger than the caches, so each visit to them has to serve many rows.
        self.trunk.as_ref().map_or(light, |trunk| Grain {
            tile_rows: 128,
            shard_rows: 128,
            pair_rows: 16,
            row_work: light.row_work + trunk.work(),
        })
    }

    fn scale_pixels(&mut self, scale: Option<Arc<PixelScale>>) {
        self.trunk.iter_mut().for_each(|trunk| trunk.pixels.clone_from(&scale));
    }

    fn forward(
        &self,
        inputs: &[f32],
        rows: &[u32],
        tape: &mut Tape,
        workspace: &mut Workspace,
        outputs: &mut [f32],
    ) {
        let count = rows.len();
        match &self.trunk {
            Some(trunk) => {
                tape.prepare(self.layers.len(), count);
                trunk.forward(&self.weights.flat, inputs, rows, tape, &mut workspace.image[0]);
            }
            None => tape.start(self.layers.len(), inputs, rows, self.inputs, stride(self.inputs)),
        }
        let hidden = self.layers.len() - 1;
        for (index, layer) in self.layers[..hidden].iter().enumerate() {
            let (before, after) = tape.inputs.split_at_mut(index + 1);
            let z = after[0].grow(count * stride(layer.outputs));
            layer.affine(&self.weights.flat, count, &before[index], Finish::Activate(self.activation), z);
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
            if index > 0 || self.trunk.is_some() {
                let finish = if index > 0 { Finish::Chain(self.activation, x) } else { Finish::Store };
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
        if let Some(trunk) = &self.trunk {
            trunk.backward(&self.weights.flat, tape, &mut workspace.image, dz, gradient);
        }
    }

    fn tangent(&self, tape: &Tape, workspace: &mut Workspace, direction: &[f32], outputs: &mut [f32]) {
        let rows = tape.rows;
        let [dx, dz] = &mut workspace.dense;
        let (mut dx, mut dz) = (dx, dz);
        if let Some(trunk) = &self.trunk {
            let features = dx.grow(rows * stride(trunk.features));
            trunk.tangent(&self.weights.flat, tape, &mut workspace.image, direction, features);
        }
        for (index, layer) in self.layers.iter().enumerate() {
            // dz = x·dW + db + dx·W, and the network's input has no dx.
            let x = &tape.inputs[index];
            let finish =
                tape.inputs.get(index + 1).map_or(Finish::Store, |y| Finish::Chain(self.activation, y));
            let z = dz.grow(rows * stride(layer.outputs));
            if index == 0 && self.trunk.is_none() {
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
        if last > 0 || self.trunk.is_some() {
            self.layers[last].transpose_weights(flat, &mut transposed[last]);
        }
        true
    }

    fn duplicate(&self) -> Box<dyn Model> {
        Box::new(self.clone())
    }
}
