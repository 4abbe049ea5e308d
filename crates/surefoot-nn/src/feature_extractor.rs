//! The part of a network before its dense layers: the convolutions on each image, and the other inputs as they are.

use std::ops::Range;
use std::sync::Arc;

use crate::buffer::{Buffer, stride};
use crate::convolution_stack::{Activations, ConvolutionStack, Weights};
use crate::kernel::PixelScale;
use crate::layout::TensorLayout;
use crate::model::Tape;
use crate::rows::RowsRef;

#[derive(Clone)]
pub(crate) struct FeatureExtractor {
    /// Each image's stack, with its part of a row of features.
    stacks: Vec<(ConvolutionStack, Range<usize>)>,
    /// The floats after the images, which end a row of features.
    others: Range<usize>,
    pub pixel_scale: Option<Arc<PixelScale>>,
    /// Floats in a row of features. Rows are [`stride`] apart.
    pub features: usize,
}

impl FeatureExtractor {
    pub fn new(stacks: Vec<ConvolutionStack>, others: Range<usize>) -> Self {
        let mut end = 0;
        let place = |stack: ConvolutionStack| {
            let start = end;
            end += stack.features();
            (stack, start..end)
        };
        let stacks = stacks.into_iter().map(place).collect();
        Self { stacks, features: end + others.len(), others, pixel_scale: None }
    }

    pub fn tensors(&self) -> impl Iterator<Item = TensorLayout> {
        self.stacks.iter().flat_map(|(stack, _)| stack.tensors())
    }

    /// The multiplications for one row.
    pub fn work(&self) -> usize {
        self.stacks.iter().map(|(stack, _)| stack.work()).sum()
    }

    pub fn transpose_weights(&mut self, flat: &[f32]) {
        self.stacks.iter_mut().for_each(|(stack, _)| stack.transpose_weights(flat));
    }

    fn weights<'a>(&'a self, flat: &'a [f32]) -> Weights<'a> {
        Weights { flat, pixel_scale: self.pixel_scale.as_deref() }
    }

    /// Puts the features of `rows` on the `tape`, as the first dense layer's input.
    pub fn forward(
        &self,
        flat: &[f32],
        inputs: RowsRef,
        rows: &[u32],
        tape: &mut Tape,
        scratch: &mut Buffer,
    ) {
        tape.maps.resize_with(self.stacks.len(), Buffer::default);
        tape.images.truncate(0);
        tape.images.pixels.reserve_exact(rows.len() * inputs.width.pixels);
        let pitch = stride(self.features);
        for (index, features) in tape.inputs[0].grow(rows.len() * pitch).chunks_mut(pitch).enumerate() {
            let row = inputs.row(rows[index] as usize);
            tape.images.extend(row);
            for ((stack, span), maps) in self.stacks.iter().zip(&mut tape.maps) {
                let maps = &mut maps.grow(rows.len() * stack.maps_size())[index * stack.maps_size()..];
                stack.forward(self.weights(flat), row, maps, scratch, &mut features[span.clone()]);
            }
            features[self.features - self.others.len()..self.features]
                .copy_from_slice(&row.floats[self.others.clone()]);
        }
    }

    /// Calls `work` with each stack, what it kept of each row, and where that row's features are.
    fn each_image(&self, tape: &Tape, mut work: impl FnMut(&ConvolutionStack, Activations, Range<usize>)) {
        for ((stack, span), maps) in self.stacks.iter().zip(&tape.maps) {
            for (index, maps) in maps.chunks(stack.maps_size()).take(tape.rows).enumerate() {
                let (row, start) = (tape.images.view().row(index), index * stride(self.features));
                work(stack, Activations { row, maps }, start + span.start..start + span.end);
            }
        }
    }

    pub fn backward(
        &self,
        flat: &[f32],
        tape: &Tape,
        scratch: &mut [Buffer; 3],
        cotangent: &[f32],
        gradient: &mut [f32],
    ) {
        self.each_image(tape, |stack, kept, at| {
            stack.backward(self.weights(flat), kept, scratch, &cotangent[at], gradient)
        });
    }

    pub fn tangent(
        &self,
        flat: &[f32],
        tape: &Tape,
        scratch: &mut [Buffer; 3],
        direction: &[f32],
        features: &mut [f32],
    ) {
        for row in features.chunks_mut(stride(self.features)) {
            row[self.features - self.others.len()..].fill(0.0);
        }
        self.each_image(tape, |stack, kept, at| {
            stack.tangent(self.weights(flat), kept, scratch, direction, &mut features[at])
        });
    }
}
