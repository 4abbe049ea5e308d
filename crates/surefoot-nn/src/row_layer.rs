//! What a kind of layer after the convolutions has to provide: its parameters and its three passes.

use crate::buffer::Buffer;
use crate::layout::TensorLayout;

/// What a pass reads of one layer. Rows of `n` floats are [`stride`](crate::buffer::stride)`(n)` apart.
#[derive(Clone, Copy)]
pub(crate) struct LayerInputs<'a> {
    /// All of the network's parameters.
    pub flat: &'a [f32],
    pub rows: usize,
    pub x: &'a [f32],
}

/// A layer y = f(x, θ) on rows of floats. No row's result may depend on another row, and padding stays zero.
pub(crate) trait RowLayer: Send + Sync {
    /// The length of x, and that of y.
    fn widths(&self) -> [usize; 2];

    /// Its parameters, if it has any. Matrices start orthogonal and everything else at zero, so a gain is 1 + g.
    fn tensors(&self) -> Vec<TensorLayout> {
        Vec::new()
    }

    /// Writes whatever [`RowLayer::backward`] needs to have in its `cache`, whenever the parameters have changed.
    fn prepare(&self, _flat: &[f32], _cache: &mut Buffer) {}

    fn forward(&self, inputs: LayerInputs, y: &mut [f32]);

    /// Given `dy`, adds the gradient in θ to `gradient`, and writes the one in x to `dx` if that is wanted.
    fn backward(
        &self,
        inputs: LayerInputs,
        y: &[f32],
        cache: &[f32],
        dy: &[f32],
        gradient: &mut [f32],
        dx: Option<&mut [f32]>,
    );

    /// Writes the change of y when θ moves along `direction` and x along `dx`, if that is not zero.
    fn tangent(&self, inputs: LayerInputs, y: &[f32], direction: &[f32], dx: Option<&[f32]>, dy: &mut [f32]);
}
