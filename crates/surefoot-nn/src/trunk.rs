//! The part of a network before its dense layers: a tower per image, and the other inputs as they are.

use std::ops::Range;
use std::sync::Arc;

use surefoot_simd::SimdLevel;

use crate::activation::Activation;
use crate::buffer::{Buffer, stride};
use crate::kernel::pixels::PixelScale;
use crate::layout::TensorLayout;
use crate::model::Tape;
use crate::tower::{Setting, Tower, TowerShape};

#[derive(Clone)]
pub(crate) struct Trunk {
    /// Each tower, with its part of a row of features.
    towers: Vec<(Tower, Range<usize>)>,
    /// The inputs after the images, which end a row of features.
    others: Range<usize>,
    activation: Activation,
    pub pixels: Option<Arc<PixelScale>>,
    /// Floats in a row of features. Rows are [`stride`] apart.
    pub features: usize,
    pub parameters: usize,
}

impl Trunk {
    /// Its parameters come first among the network's, and its images first in a row of `inputs` floats.
    pub fn new(shapes: &[TowerShape], inputs: usize, activation: Activation, level: SimdLevel) -> Self {
        let (mut towers, mut offset, mut features, mut parameters) = (Vec::new(), 0, 0, 0);
        for shape in shapes {
            let tower = Tower::new(shape, offset, parameters, level);
            let span = features..features + tower.features();
            (offset, features, parameters) = (offset + shape.words(), span.end, tower.parameters_end());
            towers.push((tower, span));
        }
        let others = offset..inputs;
        Self { towers, features: features + others.len(), others, activation, pixels: None, parameters }
    }

    pub fn tensors(&self) -> Vec<TensorLayout> {
        let towers = self.towers.iter().enumerate();
        towers.flat_map(|(index, (tower, _))| tower.tensors(&format!("images.{index}"))).collect()
    }

    /// The multiplications for one row.
    pub fn work(&self) -> usize {
        self.towers.iter().map(|(tower, _)| tower.work()).sum()
    }

    pub fn transpose_weights(&mut self, flat: &[f32]) {
        self.towers.iter_mut().for_each(|(tower, _)| tower.transpose_weights(flat));
    }

    fn setting<'a>(&'a self, parameters: &'a [f32]) -> Setting<'a> {
        Setting { parameters, activation: self.activation, pixels: self.pixels.as_deref() }
    }

    /// Puts the features of `rows` on the `tape`, as the first dense layer's input.
    pub fn forward(
        &self,
        parameters: &[f32],
        inputs: &[f32],
        rows: &[u32],
        tape: &mut Tape,
        scratch: &mut Buffer,
    ) {
        tape.traces.resize_with(self.towers.len(), Buffer::default);
        let (width, pitch) = (self.others.end, stride(self.features));
        for (index, features) in tape.inputs[0].grow(rows.len() * pitch).chunks_mut(pitch).enumerate() {
            let row = &inputs[rows[index] as usize * width..][..width];
            for ((tower, span), traces) in self.towers.iter().zip(&mut tape.traces) {
                let trace = &mut traces.grow(rows.len() * tower.trace_size())[index * tower.trace_size()..];
                tower.forward(self.setting(parameters), row, trace, scratch, &mut features[span.clone()]);
            }
            features[self.features - self.others.len()..self.features]
                .copy_from_slice(&row[self.others.clone()]);
        }
    }

    /// Calls `work` with each tower, its trace of each row, and where that row's features are.
    fn each_trace(&self, tape: &Tape, mut work: impl FnMut(&Tower, &[f32], Range<usize>)) {
        for ((tower, span), traces) in self.towers.iter().zip(&tape.traces) {
            for (row, trace) in traces.chunks(tower.trace_size()).take(tape.rows).enumerate() {
                let start = row * stride(self.features);
                work(tower, trace, start + span.start..start + span.end);
            }
        }
    }

    pub fn backward(
        &self,
        parameters: &[f32],
        tape: &Tape,
        scratch: &mut [Buffer; 3],
        cotangent: &[f32],
        gradient: &mut [f32],
    ) {
        self.each_trace(tape, |tower, trace, at| {
            tower.backward(self.setting(parameters), trace, scratch, &cotangent[at], gradient)
        });
    }

    pub fn tangent(
        &self,
        parameters: &[f32],
        tape: &Tape,
        scratch: &mut [Buffer; 3],
        direction: &[f32],
        features: &mut [f32],
    ) {
        for row in features.chunks_mut(stride(self.features)) {
            row[self.features - self.others.len()..].fill(0.0);
        }
        self.each_trace(tape, |tower, trace, at| {
            tower.tangent(self.setting(parameters), trace, scratch, direction, &mut features[at])
        });
    }
}
