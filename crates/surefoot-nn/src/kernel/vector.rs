//! Operations on whole slices of any length.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use surefoot_simd::{SimdLevel, math, with_simd};

use crate::buffer::LANES;

/// Σ aᵢbᵢ. Blocks are summed in `f32` and their totals in `f64`, so long vectors keep their accuracy.
pub fn dot(a: &[f32], b: &[f32]) -> f64 {
    const BLOCK: usize = 32;
    assert_eq!(a.len(), b.len());
    let ((a, a_tail), (b, b_tail)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut total: f64 = a_tail.iter().zip(b_tail).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum();
    with_simd!(SimdLevel::active(), simd => {
        for (a, b) in a.chunks(BLOCK).zip(b.chunks(BLOCK)) {
            let mut sum = f32x16::splat(simd, 0.0);
            for (a, b) in a.iter().zip(b) {
                sum = f32x16::load_array_ref(simd, a).mul_add(f32x16::load_array_ref(simd, b), sum);
            }
            total += f64::from(sum.reduce_sum());
        }
    });
    total
}

/// y ← y + `scale`·x
pub fn add_scaled(y: &mut [f32], scale: f32, x: &[f32]) {
    assert_eq!(y.len(), x.len());
    with_simd!(SimdLevel::active(), _ => y.iter_mut().zip(x).for_each(|(y, x)| *y += scale * x));
}

/// y ← `scale`·y
pub fn scale(y: &mut [f32], scale: f32) {
    with_simd!(SimdLevel::active(), _ => y.iter_mut().for_each(|y| *y *= scale));
}

/// Replaces each value x by eˣ: zero below −69, and saturating at e⁸⁸.
pub fn exp(values: &mut [f32]) {
    with_simd!(SimdLevel::active(), simd => exp_with(simd, values));
}

#[inline(always)]
fn exp_with<S: Simd>(simd: S, values: &mut [f32]) {
    let mut vectors = values.chunks_exact_mut(S::f32s::LEN);
    for vector in &mut vectors {
        math::exp(simd, S::f32s::from_slice(simd, vector)).store_slice(vector);
    }
    let tail = vectors.into_remainder();
    if !tail.is_empty() {
        let mut vector = S::f32s::splat(simd, 0.0);
        vector.as_mut_slice()[..tail.len()].copy_from_slice(tail);
        tail.copy_from_slice(&math::exp(simd, vector).as_slice()[..tail.len()]);
    }
}

/// Copies a row. Rows of a few floats are common, and for them a call to `memcpy` costs more than the copy.
#[inline(always)]
pub fn copy(to: &mut [f32], from: &[f32]) {
    #[inline(always)]
    fn both_ends<const N: usize>(to: &mut [f32], from: &[f32]) {
        let last = from.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        to[last..].copy_from_slice(&from[last..]);
    }
    assert_eq!(to.len(), from.len());
    match from.len() {
        1 => to[0] = from[0],
        2..4 => both_ends::<2>(to, from),
        4..=8 => both_ends::<4>(to, from),
        _ => to.copy_from_slice(from),
    }
}
