//! The interface between a network and whatever trains it.

use crate::buffer::Buffer;
use crate::kernel::vector::copy;

/// What a forward pass over a tile of rows leaves behind for the other two passes.
#[derive(Clone, Default)]
pub struct Tape {
    pub(crate) rows: usize,
    /// The input of each layer.
    pub(crate) inputs: Vec<Buffer>,
}

impl Tape {
    /// Makes room for `layers` layers, and gathers `rows` of `width` floats, `stride` apart, as the first input.
    pub(crate) fn start(&mut self, layers: usize, inputs: &[f32], rows: &[u32], width: usize, stride: usize) {
        self.rows = rows.len();
        self.inputs.resize_with(layers, Buffer::default);
        let first = self.inputs[0].grow(rows.len() * stride);
        for (index, &row) in rows.iter().enumerate() {
            copy(&mut first[index * stride..][..width], &inputs[row as usize * width..][..width]);
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.inputs.iter().map(|buffer| size_of_val(&**buffer)).sum()
    }
}

/// Memory that a pass needs only while it runs. It grows on first use and is then reused.
#[derive(Clone, Default)]
pub struct Workspace(pub(crate) [Buffer; 2]);

/// Where a named matrix or vector lies in a model's flat parameters.
#[derive(Clone, Debug)]
pub struct TensorLayout {
    /// Such as `layers.0.weight`.
    pub name: String,
    /// `[outputs, inputs]` for weights and `[outputs]` for biases.
    pub shape: Vec<usize>,
    pub(crate) offset: usize,
    pub(crate) strides: [usize; 2],
}

impl TensorLayout {
    pub(crate) fn vector(name: String, len: usize, offset: usize) -> Self {
        Self { name, shape: vec![len], offset, strides: [1, 0] }
    }

    /// The outputs that are parameters themselves, if there are any.
    pub(crate) fn constants(len: usize, offset: usize) -> Option<Self> {
        (len > 0).then(|| Self::vector("constants".into(), len, offset))
    }

    /// The position of each element, in row-major order.
    pub fn positions(&self) -> impl Iterator<Item = usize> + use<> {
        let Self { offset, strides: [down, across], .. } = *self;
        let columns = self.shape.get(1).copied().unwrap_or(1);
        (0..self.shape[0])
            .flat_map(move |row| (0..columns).map(move |column| offset + row * down + column * across))
    }
}

/// A differentiable function from rows of inputs to rows of outputs, with Jacobian J in its parameters.
///
/// Parameters, gradients and directions share one flat layout, which may hold padding. Padding is zero and
/// has zero gradient, so vector arithmetic can ignore it. [`Model::export`] leaves it out.
pub trait Model: Send + Sync {
    /// Floats in a row of inputs.
    fn inputs(&self) -> usize;

    /// Floats in a row of outputs.
    fn outputs(&self) -> usize;

    /// The flat parameters.
    fn parameters(&self) -> &[f32];

    /// Lets `change` rewrite the flat parameters.
    fn edit(&mut self, change: &mut dyn FnMut(&mut [f32]));

    /// The tensors that make up the parameters.
    fn tensors(&self) -> Vec<TensorLayout>;

    /// Computes the `outputs` of the given `rows` of `inputs`. A row's result never depends on the others.
    fn forward(
        &self,
        inputs: &[f32],
        rows: &[u32],
        tape: &mut Tape,
        workspace: &mut Workspace,
        outputs: &mut [f32],
    );

    /// Adds Jᵀ·`cotangent` to `gradient`, for the rows on `tape`.
    fn backward(&self, tape: &Tape, workspace: &mut Workspace, cotangent: &[f32], gradient: &mut [f32]);

    /// Writes J·`direction` to `outputs`, for the rows on `tape`.
    fn tangent(&self, tape: &Tape, workspace: &mut Workspace, direction: &[f32], outputs: &mut [f32]);

    /// Changes the parameters so that each computed output y becomes `factor`·y + `shift`.
    ///
    /// A model with no constant term cannot, and returns false.
    fn rescale_outputs(&mut self, _factor: f32, _shift: f32) -> bool {
        false
    }

    /// An independent copy.
    fn duplicate(&self) -> Box<dyn Model>;

    /// The elements of `flat` (parameters, a gradient or a direction), tensor after tensor, without padding.
    fn export(&self, flat: &[f32]) -> Vec<f32> {
        self.tensors().iter().flat_map(TensorLayout::positions).map(|position| flat[position]).collect()
    }

    /// The inverse of [`Model::export`].
    fn import(&self, values: &[f32]) -> Buffer {
        let mut flat = Buffer::zeros(self.parameters().len());
        for (position, &value) in self.tensors().iter().flat_map(TensorLayout::positions).zip(values) {
            flat[position] = value;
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
