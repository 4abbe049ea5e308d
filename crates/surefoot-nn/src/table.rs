//! A linear model of sparse binary features: a lookup table, or a sum of several lookups.

use crate::buffer::Buffer;
use crate::layout::TensorLayout;
use crate::model::{Model, Tape, Workspace};
use crate::rows::{RowWidth, RowsRef};

/// Each input is the index of a row of the table. The outputs are the sum of those rows, then the constants.
#[derive(Clone)]
pub struct Table {
    entries: usize,
    lookups: usize,
    width: usize,
    constants: usize,
    parameters: Buffer,
}

impl Table {
    /// A table of `entries` rows of `width` zeros, of which each row of inputs names `lookups`.
    pub fn new(entries: usize, lookups: usize, width: usize, constants: &[f32]) -> Self {
        let mut parameters = Buffer::zeros(entries * width + constants.len());
        parameters[entries * width..].copy_from_slice(constants);
        Self { entries, lookups, width, constants: constants.len(), parameters }
    }

    fn look_up(&self, tape: &Tape, flat: &[f32], outputs: &mut [f32]) {
        for (indices, row) in tape.inputs[0].chunks(self.lookups).zip(outputs.chunks_mut(self.outputs())) {
            let (sums, constants) = row.split_at_mut(self.width);
            sums.fill(0.0);
            indices.iter().for_each(|&index| add(sums, &flat[index as usize * self.width..]));
            constants.copy_from_slice(&flat[self.entries * self.width..]);
        }
    }
}

fn add(sums: &mut [f32], values: &[f32]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
}

impl Model for Table {
    fn inputs(&self) -> RowWidth {
        RowWidth::of_floats(self.lookups)
    }

    fn outputs(&self) -> usize {
        self.width + self.constants
    }

    fn parameters(&self) -> &[f32] {
        &self.parameters
    }

    fn edit(&mut self, change: &mut dyn FnMut(&mut [f32])) {
        change(&mut self.parameters);
    }

    fn tensors(&self) -> Vec<TensorLayout> {
        let shape = vec![self.entries, self.width];
        let table = TensorLayout { name: "table".into(), shape, offset: 0, strides: vec![self.width, 1] };
        [table]
            .into_iter()
            .chain(TensorLayout::constants(self.constants, self.entries * self.width))
            .collect()
    }

    fn forward(
        &self,
        inputs: RowsRef,
        rows: &[u32],
        tape: &mut Tape,
        _: &mut Workspace,
        outputs: &mut [f32],
    ) {
        tape.start(1, inputs, rows, self.lookups);
        self.look_up(tape, &self.parameters, outputs);
    }

    fn backward(&self, tape: &Tape, _: &mut Workspace, cotangent: &[f32], gradient: &mut [f32]) {
        for (indices, row) in tape.inputs[0].chunks(self.lookups).zip(cotangent.chunks(self.outputs())) {
            let (sums, constants) = row.split_at(self.width);
            indices.iter().for_each(|&index| add(&mut gradient[index as usize * self.width..], sums));
            add(&mut gradient[self.entries * self.width..], constants);
        }
    }

    fn tangent(&self, tape: &Tape, _: &mut Workspace, direction: &[f32], outputs: &mut [f32]) {
        self.look_up(tape, direction, outputs);
    }

    fn rescale_outputs(&mut self, first: usize, factor: f32, shift: f32) -> bool {
        let share = shift / self.lookups as f32;
        for row in self.parameters[..self.entries * self.width].chunks_mut(self.width) {
            row[first..].iter_mut().for_each(|entry| *entry = factor * *entry + share);
        }
        true
    }

    fn duplicate(&self) -> Box<dyn Model> {
        Box::new(self.clone())
    }
}
