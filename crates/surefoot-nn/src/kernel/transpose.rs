//! Matrix transposition by square blocks held in registers.

use fearless_simd::prelude::*;

use crate::buffer::LANES;
use surefoot_simd::{SimdLevel, with_simd};

/// Writes the transpose of `from` into `to`. Both dimensions of `shape` are multiples of [`LANES`].
pub(crate) fn transpose(
    level: SimdLevel,
    shape: (usize, usize),
    from: &[f32],
    from_stride: usize,
    to: &mut [f32],
    to_stride: usize,
) {
    with_simd!(level, simd => by_blocks(simd, shape, from, from_stride, to, to_stride));
}

#[inline(always)]
fn by_blocks<S: Simd>(
    simd: S,
    (rows, columns): (usize, usize),
    from: &[f32],
    from_stride: usize,
    to: &mut [f32],
    to_stride: usize,
) {
    let side = S::f32s::LEN;
    for row in (0..rows).step_by(side) {
        for column in (0..columns).step_by(side) {
            let mut block = [S::f32s::splat(simd, 0.0); LANES];
            for (index, vector) in block[..side].iter_mut().enumerate() {
                *vector = S::f32s::from_slice(simd, &from[(row + index) * from_stride + column..][..side]);
            }
            // Each perfect shuffle moves one bit of the row index into the column index.
            for _ in 0..side.ilog2() {
                let before = block;
                for index in 0..side / 2 {
                    (block[2 * index], block[2 * index + 1]) =
                        before[index].interleave(before[index + side / 2]);
                }
            }
            for (index, vector) in block[..side].iter().enumerate() {
                vector.store_slice(&mut to[(column + index) * to_stride + row..][..side]);
            }
        }
    }
}
