//! An activation as a layer of its own, for where it is not between two dense layers.

use surefoot_simd::{SimdLevel, with_simd};

use crate::activation::Activation;
use crate::row_layer::{LayerInputs, RowLayer};

pub(crate) struct ActivationLayer {
    pub function: Activation,
    pub width: usize,
    pub level: SimdLevel,
}

impl ActivationLayer {
    /// Writes `change` times the function's slope where it gave `y`.
    fn chain(&self, y: &[f32], change: &[f32], result: &mut [f32]) {
        result.copy_from_slice(&change[..result.len()]);
        with_simd!(self.level, simd => self.function.chain_all(simd, result, y));
    }
}

impl RowLayer for ActivationLayer {
    fn widths(&self) -> [usize; 2] {
        [self.width; 2]
    }

    fn forward(&self, inputs: LayerInputs, y: &mut [f32]) {
        y.copy_from_slice(&inputs.x[..y.len()]);
        with_simd!(self.level, simd => self.function.apply(simd, y));
    }

    fn backward(
        &self,
        _: LayerInputs,
        y: &[f32],
        _: &[f32],
        dy: &[f32],
        _: &mut [f32],
        dx: Option<&mut [f32]>,
    ) {
        if let Some(dx) = dx {
            self.chain(y, dy, dx);
        }
    }

    fn tangent(&self, _: LayerInputs, y: &[f32], _: &[f32], dx: Option<&[f32]>, dy: &mut [f32]) {
        match dx {
            Some(dx) => self.chain(y, dx, dy),
            None => dy.fill(0.0),
        }
    }
}
