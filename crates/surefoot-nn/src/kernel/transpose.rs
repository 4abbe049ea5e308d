//! Matrix transposition by square blocks held in registers.

use fearless_simd::prelude::*;

use crate::buffer::LANES;
use surefoot_simd::{SimdLevel, with_simd};

/// Writes the transpose of `from` into `to`.
pub(crate) fn transpose(
    level: SimdLevel,
    shape: (usize, usize),
    from: &[f32],
    from_stride: usize,
    to: &mut [f32],
    to_stride: usize,
) {
    let whole = (shape.0 / LANES * LANES, shape.1 / LANES * LANES);
    with_simd!(level, simd => by_blocks(simd, whole, from, from_stride, to, to_stride));
    for (rows, columns) in [(whole.0..shape.0, 0..shape.1), (0..whole.0, whole.1..shape.1)] {
        for column in columns {
            rows.clone().for_each(|row| to[column * to_stride + row] = from[row * from_stride + column]);
        }
    }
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
