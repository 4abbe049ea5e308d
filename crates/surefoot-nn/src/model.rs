//! The interface between a network and whatever trains it.

use std::sync::Arc;

use crate::buffer::Buffer;
use crate::engine::{Failure, FixedTensor, Handle};
use crate::kernel::pixels::PixelScale;
use crate::kernel::vector::copy;
use crate::layout::TensorLayout;
use crate::rows::{RowWidth, Rows, RowsRef};

/// The most parameters that stay in a core's own cache, with their transposes and their gradient.
pub(crate) const CACHED_PARAMETERS: usize = 100_000;

/// What a forward pass over a tile of rows leaves behind for the other two passes.
#[derive(Clone, Default)]
pub struct Tape {
    pub(crate) rows: usize,
    /// The input of each layer after the convolutions.
    pub(crate) inputs: Vec<Buffer>,
    /// The rows of inputs, if they have images, and the outputs of each image's convolutions.
    pub(crate) images: Rows,
    pub(crate) maps: Vec<Buffer>,
    /// What another engine keeps, in place of the rest.
    pub(crate) foreign: Option<Handle>,
}

impl Tape {
    pub(crate) fn prepare(&mut self, layers: usize, rows: usize) {
        self.rows = rows;
        self.inputs.resize_with(layers, Buffer::default);
    }

    /// Makes room for `layers` layers, and gathers the floats of `rows`, `stride` apart, as the first input.
    pub(crate) fn start(&mut self, layers: usize, inputs: RowsRef, rows: &[u32], stride: usize) {
        let width = inputs.width.floats;
        self.prepare(layers, rows.len());
        let first = self.inputs[0].grow(rows.len() * stride);
        for (index, &row) in rows.iter().enumerate() {
            copy(&mut first[index * stride..][..width], &inputs.floats[row as usize * width..][..width]);
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        let buffers: usize = self.inputs.iter().chain(&self.maps).map(|buffer| size_of_val(&**buffer)).sum();
        buffers + self.rows * self.images.width.bytes()
    }
}

/// Memory that a pass needs only while it runs. It grows on first use and is then reused.
#[derive(Clone, Default)]
pub struct Workspace {
    pub(crate) dense: [Buffer; 2],
    pub(crate) image: [Buffer; 3],
}

/// The sizes into which batches are cut for a model.
#[derive(Clone, Copy, Debug)]
pub struct Granularity {
    /// Rows that go through it together.
    pub tile_rows: usize,
    /// The rows that make a shard worth its own gradient and a hand-over to another thread.
    pub shard_rows: usize,
    /// The rows from which there are two shards at least.
    pub pair_rows: usize,
    /// About how many multiplications a row takes, or 0 if passes cannot share threads.
    pub row_work: usize,
}

impl Granularity {
    /// For rows so cheap that a tile's activations should stay in the nearest caches, unless the weights cannot.
    pub(crate) fn of_light_rows(parameters: usize) -> Self {
        let (tile_rows, shard_rows, pair_rows) = match parameters {
            ..=8192 => (64, 256, 512),
            8193..=CACHED_PARAMETERS => (64, 128, 256),
            _ => (128, 256, 256),
        };
        Self { tile_rows, shard_rows, pair_rows, row_work: parameters }
    }
}

/// A differentiable function from rows of inputs to rows of outputs, with Jacobian J in its parameters.
///
/// Parameters, gradients and directions share one flat layout, which may hold padding. Padding is zero and
/// has zero gradient, so vector arithmetic can ignore it. [`Model::export`] leaves it out.
pub trait Model: Send + Sync {
    /// The values in a row of inputs.
    fn inputs(&self) -> RowWidth;

    /// Floats in a row of outputs.
    fn outputs(&self) -> usize;

    /// The flat parameters.
    fn parameters(&self) -> &[f32];

    /// Lets `change` rewrite the flat parameters.
    fn edit(&mut self, change: &mut dyn FnMut(&mut [f32]));

    /// The tensors that make up the parameters.
    fn tensors(&self) -> Vec<TensorLayout>;

    /// The tensors beside the parameters, which files hold and training never changes.
    fn fixed_tensors(&self) -> &[FixedTensor] {
        &[]
    }

    /// Replaces the [`Model::fixed_tensors`] of a model that has just been built, converting their types if need be.
    fn restore_fixed_tensors(&mut self, _tensors: &[FixedTensor]) -> Result<(), Failure> {
        Ok(())
    }

    /// Computes the `outputs` of the given `rows` of `inputs`. A row's result never depends on the others.
    fn forward(
        &self,
        inputs: RowsRef,
        rows: &[u32],
        tape: &mut Tape,
        workspace: &mut Workspace,
        outputs: &mut [f32],
    );

    /// Adds Jᵀ·`cotangent` to `gradient`, for the rows on `tape`.
    fn backward(&self, tape: &Tape, workspace: &mut Workspace, cotangent: &[f32], gradient: &mut [f32]);

    /// Writes J·`direction` to `outputs`, for the rows on `tape`.
    fn tangent(&self, tape: &Tape, workspace: &mut Workspace, direction: &[f32], outputs: &mut [f32]);

    /// The consecutive steps that it has to see together. A model without memory needs one.
    fn sequence_length(&self) -> usize {
        1
    }

    /// How batches should be cut for it.
    fn granularity(&self) -> Granularity {
        Granularity::of_light_rows(self.parameters().len())
    }

    /// Sets how the pixels among the inputs are scaled.
    fn scale_pixels(&mut self, _scale: Option<Arc<PixelScale>>) {}

    /// Announces `inputs` that many passes will read, unchanged until the next call.
    fn hold(&self, _inputs: Option<RowsRef>) {}

    /// What went wrong in a pass since the last call. Only another engine's passes can fail.
    fn take_failure(&self) -> Option<Failure> {
        None
    }

    /// Changes the parameters so that each computed output y from `first` on becomes `factor`·y + `shift`.
    ///
    /// A model with no constant term cannot, and returns false.
    fn rescale_outputs(&mut self, _first: usize, _factor: f32, _shift: f32) -> bool {
        false
    }

    /// An independent copy.
    fn duplicate(&self) -> Box<dyn Model>;

    /// The elements of `flat` (parameters, a gradient or a direction), tensor after tensor, without padding.
    fn export(&self, flat: &[f32]) -> Vec<f32> {
        self.tensors().iter().map(|tensor| tensor.read(flat)).collect::<Vec<_>>().concat()
    }

    /// The inverse of [`Model::export`].
    fn import(&self, values: &[f32]) -> Buffer {
        let mut flat = Buffer::zeros(self.parameters().len());
        let mut rest = values;
        for tensor in self.tensors() {
            tensor.each_element(|index, position| flat[position] = rest[index]);
            rest = &rest[tensor.size()..];
        }
        flat
    }

    /// Replaces the flat parameters.
    fn set_parameters(&mut self, flat: &[f32]) {
        self.edit(&mut |parameters| parameters.copy_from_slice(flat));
    }
}

impl Clone for Box<dyn Model> {
    fn clone(&self) -> Self {
        self.duplicate()
    }
}
