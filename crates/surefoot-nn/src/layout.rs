//! Tensors as PyTorch and files see them, within flat parameters that are laid out for the kernels.

use surefoot_simd::SimdLevel;

use crate::kernel::transpose::transpose;

/// Where a named tensor lies in a model's flat parameters.
#[derive(Clone, Debug)]
pub struct TensorLayout {
    /// Such as `layers.0.weight`.
    pub name: String,
    /// As in PyTorch: `[outputs, inputs]` for dense weights, followed by `[height, width]` for a convolution's.
    pub shape: Vec<usize>,
    /// The position of the first element.
    pub offset: usize,
    /// The distance between neighbours along each axis.
    pub strides: Vec<usize>,
}

impl TensorLayout {
    pub(crate) fn vector(name: String, len: usize, offset: usize) -> Self {
        Self { name, shape: vec![len], offset, strides: vec![1] }
    }

    /// The outputs that are parameters themselves, if there are any.
    pub(crate) fn constants(len: usize, offset: usize) -> Option<Self> {
        (len > 0).then(|| Self::vector("constants".into(), len, offset))
    }

    /// Calls `visit` with each element's index in row-major order and its position, in no promised order.
    pub fn each_element(&self, mut visit: impl FnMut(usize, usize)) {
        let rows = self.shape.first().copied().unwrap_or(1);
        let mut within = vec![self.offset];
        for (&side, &stride) in self.shape.iter().zip(&self.strides).skip(1) {
            within =
                within.iter().flat_map(|start| (0..side).map(move |index| start + index * stride)).collect();
        }
        // Weights are often stored transposed, and a narrow band of columns stays in cache.
        let down = self.strides.first().copied().unwrap_or(0);
        for (band, positions) in within.chunks(64).enumerate() {
            for row in 0..rows {
                let first = row * within.len() + 64 * band;
                positions
                    .iter()
                    .enumerate()
                    .for_each(|(at, position)| visit(first + at, position + row * down));
            }
        }
    }

    /// The number of elements.
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// The tensor's elements in `flat`, in row-major order.
    pub fn read(&self, flat: &[f32]) -> Vec<f32> {
        let mut values = vec![0.0; self.size()];
        if let (&[rows, columns], &[1, stride]) = (&self.shape[..], &self.strides[..]) {
            transpose(
                SimdLevel::active(),
                (columns, rows),
                &flat[self.offset..],
                stride,
                &mut values,
                columns,
            );
        } else {
            self.each_element(|index, position| values[index] = flat[position]);
        }
        values
    }
}
