//! The nonlinearities of hidden layers.

use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};
use surefoot_simd::math;

/// A nonlinearity. Each maps 0 to 0, so padding stays zero, and has a slope that follows from its output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Activation {
    /// tanh x
    Tanh,
    /// max(x, 0)
    Relu,
    /// x above zero, eˣ − 1 below
    Elu,
}

impl Activation {
    /// Applies the function to every one of `values`.
    #[inline(always)]
    pub(crate) fn apply<S: Simd>(self, simd: S, values: &mut [f32]) {
        let vectors = values.chunks_exact_mut(S::f32s::LEN);
        match self {
            Self::Tanh => {
                for vector in vectors {
                    math::tanh(simd, S::f32s::from_slice(simd, vector)).store_slice(vector);
                }
            }
            Self::Relu => {
                for vector in vectors {
                    S::f32s::from_slice(simd, vector).max(0.0).store_slice(vector);
                }
            }
            Self::Elu => {
                for vector in vectors {
                    math::elu(simd, S::f32s::from_slice(simd, vector)).store_slice(vector);
                }
            }
        }
    }

    /// [`Activation::chain`] for each of `values` that has one of `outputs`.
    #[inline(always)]
    pub(crate) fn chain_all<S: Simd>(self, simd: S, values: &mut [f32], outputs: &[f32]) {
        for (value, output) in values.chunks_exact_mut(S::f32s::LEN).zip(outputs.chunks_exact(S::f32s::LEN)) {
            self.chain(simd, S::f32s::from_slice(simd, value), S::f32s::from_slice(simd, output))
                .store_slice(value);
        }
    }

    /// `value` times the function's slope at the point where it gave `output`.
    #[inline(always)]
    pub(crate) fn chain<S: Simd>(self, simd: S, value: S::f32s, output: S::f32s) -> S::f32s {
        match self {
            Self::Tanh => value * (-output).mul_add(output, 1.0),
            Self::Relu => output.simd_gt(0.0).select(value, S::f32s::splat(simd, 0.0)),
            Self::Elu => value.mul_add(output.min(0.0), value),
        }
    }
}
