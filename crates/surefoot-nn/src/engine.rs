//! What another framework, such as PyTorch, has to provide to run a network.

use std::any::Any;
use std::sync::Arc;

use crate::kernel::PixelScale;
use crate::rows::RowsRef;

/// Something that lives in an [`Engine`].
pub type Handle = Arc<dyn Any + Send + Sync>;
/// Why an [`Engine`] could not do a pass.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// A tensor that is no parameter, such as a torch buffer. It may have any type and any values.
#[derive(Clone, Debug)]
pub struct FixedTensor {
    /// Its name in files.
    pub name: String,
    /// The type of an element, by its name in the safetensors format.
    pub dtype: String,
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// The elements, row-major and little-endian.
    pub bytes: Vec<u8>,
}

/// The three passes of one network, somewhere else.
pub trait Engine: Send + Sync {
    /// Takes in flat parameters.
    fn load(&self, parameters: &[f32], pixels: Option<&PixelScale>) -> Result<Handle, Failure>;

    /// Takes in rows of inputs.
    fn upload(&self, inputs: RowsRef) -> Result<Handle, Failure>;

    /// Writes the `outputs` of some `rows` of uploaded `inputs`, and returns the pass for the other two.
    fn forward(
        &self,
        weights: &Handle,
        inputs: &Handle,
        rows: &[u32],
        outputs: &mut [f32],
    ) -> Result<Handle, Failure>;

    /// Adds Jᵀ·`cotangent` to `gradient`.
    fn backward(&self, pass: &Handle, cotangent: &[f32], gradient: &mut [f32]) -> Result<(), Failure>;

    /// Writes J·`direction` to `outputs`.
    fn tangent(&self, pass: &Handle, direction: &[f32], outputs: &mut [f32]) -> Result<(), Failure>;

    /// Takes in other values for its fixed tensors, and returns them in its own types.
    fn restore(&self, tensors: &[FixedTensor]) -> Result<Vec<FixedTensor>, Failure>;
}
