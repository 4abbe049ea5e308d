//! A linear model that scores several candidates with one weight vector.

use crate::buffer::Buffer;
use crate::kernel::vector;
use crate::layout::TensorLayout;
use crate::model::{Model, Tape, Workspace};
use crate::rows::{RowWidth, RowsRef};

/// A row of inputs holds one feature vector φ per candidate, and each candidate's output is θ·φ.
#[derive(Clone)]
pub struct Scorer {
    candidates: usize,
    weights: Buffer,
}

impl Scorer {
    /// A scorer whose `features` weights are zero.
    pub fn new(candidates: usize, features: usize) -> Self {
        Self { candidates, weights: Buffer::zeros(features) }
    }
}

fn score(tape: &Tape, weights: &[f32], outputs: &mut [f32]) {
    for (output, features) in outputs.iter_mut().zip(tape.inputs[0].chunks(weights.len())) {
        *output = vector::dot(features, weights) as f32;
    }
}

impl Model for Scorer {
    fn inputs(&self) -> RowWidth {
        RowWidth::of_floats(self.candidates * self.weights.len())
    }

    fn outputs(&self) -> usize {
        self.candidates
    }

    fn parameters(&self) -> &[f32] {
        &self.weights
    }

    fn edit(&mut self, change: &mut dyn FnMut(&mut [f32])) {
        change(&mut self.weights);
    }

    fn tensors(&self) -> Vec<TensorLayout> {
        vec![TensorLayout::vector("weight".into(), self.weights.len(), 0)]
    }

    fn forward(
        &self,
        inputs: RowsRef,
        rows: &[u32],
        tape: &mut Tape,
        _: &mut Workspace,
        outputs: &mut [f32],
    ) {
        tape.start(1, inputs, rows, self.inputs().floats);
        score(tape, &self.weights, outputs);
    }

    fn backward(&self, tape: &Tape, _: &mut Workspace, cotangent: &[f32], gradient: &mut [f32]) {
        for (&slope, features) in cotangent.iter().zip(tape.inputs[0].chunks(self.weights.len())) {
            vector::add_scaled(gradient, slope, features);
        }
    }

    fn tangent(&self, tape: &Tape, _: &mut Workspace, direction: &[f32], outputs: &mut [f32]) {
        score(tape, direction, outputs);
    }

    fn duplicate(&self) -> Box<dyn Model> {
        Box::new(self.clone())
    }
}
