//! Gaussian elimination on a dense block, where most of a factorisation's arithmetic is.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Simd, SimdBase, SimdFloat, SimdFrom, f64x8};
use surefoot_simd::{SimdLevel, with_simd};

const LANES: usize = 8;
const ZERO: Chunk = Chunk([0.0; LANES]);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Chunk([f64; LANES]);

impl Chunk {
    #[inline(always)]
    fn load<S: Simd>(&self, simd: S) -> f64x8<S> {
        f64x8::simd_from(simd, self.0)
    }
}

/// A square matrix whose rows are padded to whole vectors.
#[derive(Default)]
pub struct Dense {
    size: usize,
    stride: usize,
    chunks: Vec<Chunk>,
    /// The present pivots' rows over minus their diagonal, right of it only, by column and then pivot.
    panel: Vec<[Chunk; LANES]>,
}

impl Dense {
    /// Becomes the zero matrix of `size` rows.
    pub fn clear(&mut self, size: usize) {
        (self.size, self.stride) = (size, size.div_ceil(LANES));
        self.chunks.clear();
        self.chunks.resize(size * self.stride, ZERO);
    }

    #[inline]
    pub fn row(&mut self, row: usize) -> &mut [f64] {
        &mut bytemuck::cast_slice_mut(&mut self.chunks[row * self.stride..])[..self.size]
    }

    /// Eliminates the first `pivots` columns. Below the diagonal they end up as L's columns times their pivots.
    pub fn eliminate(&mut self, pivots: usize) {
        with_simd!(SimdLevel::active(), simd => self.eliminate_with(simd, pivots));
    }

    /// Takes a vector's width of pivots at a time, so that each row is read and written once for all of them.
    #[inline(always)]
    fn eliminate_with<S: Simd>(&mut self, simd: S, pivots: usize) {
        let stride = self.stride;
        for (chunk, first) in (0..pivots).step_by(LANES).enumerate() {
            let count = (pivots - first).min(LANES);
            let panel = &mut self.panel;
            panel.clear();
            panel.resize(stride - chunk, [ZERO; LANES]);
            let mut rows = self.chunks[first * stride..].chunks_mut(stride).map(|row| &mut row[chunk..]);
            for (lane, row) in rows.by_ref().take(count).enumerate() {
                subtract(simd, panel, row, lane);
                let factor = f64x8::splat(simd, -1.0 / row[0].0[lane]);
                for (panel, chunk) in panel.iter_mut().zip(row) {
                    panel[lane] = Chunk((chunk.load(simd) * factor).into());
                }
                panel[0][lane].0[..=lane].fill(0.0);
            }
            for row in rows {
                // A constant count keeps the multipliers in registers.
                if count == LANES {
                    subtract(simd, panel, row, LANES)
                } else {
                    subtract(simd, panel, row, count)
                }
            }
        }
    }
}

/// Eliminates the first `count` entries of `row`.
#[inline(always)]
fn subtract<S: Simd>(simd: S, panel: &[[Chunk; LANES]], row: &mut [Chunk], count: usize) {
    let mut multipliers = [f64x8::splat(simd, 0.0); LANES];
    let mut head = row[0].load(simd);
    for (lane, multiplier) in multipliers.iter_mut().enumerate().take(count) {
        *multiplier = f64x8::splat(simd, head[lane]);
        head = multiplier.mul_add(panel[0][lane].load(simd), head);
    }
    row[0] = Chunk(head.into());
    for (chunk, panel) in row.iter_mut().zip(panel).skip(1) {
        let mut sum = chunk.load(simd);
        for (multiplier, source) in multipliers.iter().zip(panel).take(count) {
            sum = multiplier.mul_add(source.load(simd), sum);
        }
        *chunk = Chunk(sum.into());
    }
}
