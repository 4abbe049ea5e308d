//! The matrix product behind every pass.
//!
//! It is written here, not taken from a BLAS, for two properties: the bias and the activation's slope are
//! applied while the sums are in registers, and each element is summed in one fixed order whatever the
//! number of rows, so a row's result never depends on its neighbours.
#![allow(unsafe_code)]

use std::slice;

use fearless_simd::prelude::*;
use surefoot_simd::{SimdLevel, with_simd};

use super::places::{Places, Strided};
use crate::activation::Activation;
use crate::buffer::LANES;

/// What the sums start from.
#[derive(Clone, Copy)]
pub(crate) enum Start<'a> {
    Zero,
    /// The same row for every row of the result.
    Bias(&'a [f32]),
    /// What the result already holds.
    Keep,
}

/// What happens to the finished sums.
#[derive(Clone, Copy)]
pub(crate) enum Finish<'a> {
    Store,
    /// Add them to the result, whose rows may then overlap.
    Add,
    Activate(Activation),
    /// Multiply by the activation's slope at these outputs, which are laid out like the result.
    Chain(Activation, &'a [f32]),
}

impl<'a> Finish<'a> {
    /// Applies the `activation`, if there is one.
    pub fn activate(activation: Option<Activation>) -> Self {
        activation.map_or(Self::Store, Self::Activate)
    }

    /// Multiplies by the slope of the `activation` that gave `outputs`, if there is one.
    pub fn chain(activation: Option<Activation>, outputs: &'a [f32]) -> Self {
        activation.map_or(Self::Store, |activation| Self::Chain(activation, outputs))
    }
}

/// C = finish(start + A·B), where A is `rows` × `depth` and B is `depth` × `columns`.
#[derive(Clone, Copy)]
pub(crate) struct Product<'a, P> {
    pub rows: usize,
    pub depth: usize,
    /// A multiple of [`LANES`].
    pub columns: usize,
    pub a: &'a [f32],
    pub b: &'a [f32],
    pub b_stride: usize,
    pub places: P,
    pub start: Start<'a>,
    pub finish: Finish<'a>,
}

/// A far deeper product goes in slices of this, so that a panel of B stays in the nearest cache. No sum changes its order.
const DEPTH_SLICE: usize = 128;

impl Product<'_, Strided> {
    pub fn write_in_slices(&self, level: SimdLevel, c: &mut [f32]) {
        if self.depth <= 4 * DEPTH_SLICE || self.rows <= 2 {
            return self.write(level, c);
        }
        for done in (0..self.depth).step_by(DEPTH_SLICE) {
            let depth = DEPTH_SLICE.min(self.depth - done);
            Self {
                depth,
                a: &self.a[self.places.a_column(done)..],
                b: &self.b[done * self.b_stride..],
                start: if done == 0 { self.start } else { Start::Keep },
                finish: if done + depth == self.depth { self.finish } else { Finish::Store },
                ..*self
            }
            .write(level, c);
        }
    }
}

impl<P: Places> Product<'_, P> {
    #[inline(never)]
    pub fn write(&self, level: SimdLevel, c: &mut [f32]) {
        assert!(self.rows > 0 && self.depth > 0 && self.columns.is_multiple_of(LANES));
        assert!(self.b.len() >= (self.depth - 1) * self.b_stride + self.columns);
        if let Start::Bias(bias) = self.start {
            assert!(bias.len() >= self.columns);
        }
        with_simd!(level, simd => {
            let (last_of_a, last_row) = self.places.reach(self.rows, self.depth);
            assert!(self.a.len() > last_of_a);
            let c = &mut c[..last_row + self.columns];
            if let Finish::Chain(_, outputs) = self.finish {
                assert!(outputs.len() >= c.len());
            }
            // SAFETY: the assertions above cover every element of every operand.
            unsafe { self.panels(simd, level.registers(), c.as_mut_ptr()) };
            // These are too long to unroll into each tile, and the result is still in cache.
            if let Finish::Activate(activation @ (Activation::Tanh | Activation::Elu)) = self.finish {
                for row in 0..self.rows {
                    activation.apply(simd, &mut c[self.places.c_row(row)..][..self.columns]);
                }
            }
        });
    }

    /// Covers the columns with the widest panels whose sums fit in registers.
    ///
    /// # Safety
    /// `c` and every operand must hold the whole product.
    #[inline(always)]
    unsafe fn panels<S: Simd>(&self, simd: S, registers: usize, c: *mut f32) {
        let lanes = S::f32s::LEN;
        // The first test is constant, which leaves the wider levels no tiles that they never use.
        let has_32_registers = if lanes > 4 { lanes == 16 } else { registers == 32 };
        let mut column = 0;
        while column < self.columns {
            let left = (self.columns - column) / lanes;
            // SAFETY: each panel lies within the columns that are left.
            let vectors = unsafe {
                // A single row reads each weight once, and long runs of them stream from the caches fastest.
                if self.rows == 1 && left >= 16 && has_32_registers {
                    self.tile::<S, 1, 16>(simd, c, 0, column) * 16
                } else if self.rows == 1 && left >= 8 {
                    self.tile::<S, 1, 8>(simd, c, 0, column) * 8
                } else if left >= 4 && (has_32_registers || self.rows <= 2) {
                    self.panel::<S, 4>(simd, c, column)
                } else if left == 3 && lanes == LANES {
                    self.panel::<S, 3>(simd, c, column)
                } else if left >= 2 || lanes < LANES {
                    self.panel::<S, 2>(simd, c, column)
                } else {
                    self.panel::<S, 1>(simd, c, column)
                }
            };
            column += vectors * lanes;
        }
    }

    /// Computes `WIDTH` vectors of every row, and returns `WIDTH`.
    ///
    /// # Safety
    /// As for `panels`, and the panel must lie within the columns.
    #[inline(always)]
    unsafe fn panel<S: Simd, const WIDTH: usize>(&self, simd: S, c: *mut f32, column: usize) -> usize {
        let mut row = 0;
        while row < self.rows {
            // SAFETY: each tile lies within the rows that are left.
            row += unsafe {
                match self.rows - row {
                    1 => self.tile::<S, 1, WIDTH>(simd, c, row, column),
                    2 | 3 => self.tile::<S, 2, WIDTH>(simd, c, row, column),
                    // One vector of six rows is too few sums to hide their latency.
                    8.. if WIDTH == 1 => self.tile::<S, 8, 1>(simd, c, row, column),
                    4 | 5 | 8 => self.tile::<S, 4, WIDTH>(simd, c, row, column),
                    _ => self.tile::<S, 6, WIDTH>(simd, c, row, column),
                }
            };
        }
        WIDTH
    }

    /// Computes `HEIGHT` rows by `WIDTH` vectors in registers, and returns `HEIGHT`.
    ///
    /// # Safety
    /// As for `panels`, and the tile must lie within the result.
    #[inline(always)]
    #[allow(
        clippy::needless_range_loop,
        reason = "constant ranges unroll, which keeps the sums in registers"
    )]
    unsafe fn tile<S: Simd, const HEIGHT: usize, const WIDTH: usize>(
        &self,
        simd: S,
        c: *mut f32,
        row: usize,
        column: usize,
    ) -> usize {
        let (lanes, places) = (S::f32s::LEN, self.places);
        let zero = S::f32s::splat(simd, 0.0);
        let mut sums = [[zero; WIDTH]; HEIGHT];
        macro_rules! each {
            (|$i:ident, $j:ident, $offset:ident| $body:expr) => {
                for $i in 0..HEIGHT {
                    for $j in 0..WIDTH {
                        let $offset = places.c_row(row + $i) + column + $j * lanes;
                        $body;
                    }
                }
            };
        }
        // SAFETY: every address belongs to this tile's rows of A, columns of B or elements of C.
        unsafe {
            match self.start {
                Start::Zero => {}
                Start::Bias(bias) => {
                    each!(|i, j, _at| sums[i][j] = load(simd, bias.as_ptr().add(column + j * lanes)))
                }
                Start::Keep => each!(|i, j, at| sums[i][j] = load(simd, c.add(at))),
            }
            #[cfg(target_arch = "x86_64")]
            if let Finish::Add = self.finish {
                use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
                each!(|i, j, at| _mm_prefetch::<_MM_HINT_T0>(c.add(at).cast()));
            }
            let mut a = [self.a.as_ptr(); HEIGHT];
            for i in 0..HEIGHT {
                a[i] = a[i].add(places.a_row(row + i));
            }
            let (mut b, b_stride) = (self.b.as_ptr().add(column), self.b_stride);
            for k in 0..self.depth {
                let across = places.a_column(k);
                let mut right = [zero; WIDTH];
                for j in 0..WIDTH {
                    right[j] = load(simd, b.add(j * lanes));
                }
                for i in 0..HEIGHT {
                    let left = S::f32s::splat(simd, *a[i].add(across));
                    for j in 0..WIDTH {
                        sums[i][j] = left.mul_add(right[j], sums[i][j]);
                    }
                }
                b = b.wrapping_add(b_stride);
            }
            macro_rules! store_chained {
                ($activation:expr, $outputs:expr) => {
                    each!(|i, j, at| {
                        let output = load(simd, $outputs.as_ptr().add(at));
                        store::<S>($activation.chain(simd, sums[i][j], output), c.add(at))
                    })
                };
            }
            match self.finish {
                Finish::Store | Finish::Activate(Activation::Tanh | Activation::Elu) => {
                    each!(|i, j, at| store::<S>(sums[i][j], c.add(at)))
                }
                Finish::Add => each!(|i, j, at| store::<S>(sums[i][j] + load(simd, c.add(at)), c.add(at))),
                Finish::Activate(Activation::Relu) => {
                    each!(|i, j, at| store::<S>(sums[i][j].max(zero), c.add(at)))
                }
                Finish::Chain(Activation::Tanh, outputs) => store_chained!(Activation::Tanh, outputs),
                Finish::Chain(Activation::Relu, outputs) => store_chained!(Activation::Relu, outputs),
                Finish::Chain(Activation::Elu, outputs) => store_chained!(Activation::Elu, outputs),
            }
        }
        HEIGHT
    }
}

/// # Safety
/// `from` must point at a whole vector.
#[inline(always)]
unsafe fn load<S: Simd>(simd: S, from: *const f32) -> S::f32s {
    // SAFETY: the caller's promise.
    S::f32s::from_slice(simd, unsafe { slice::from_raw_parts(from, S::f32s::LEN) })
}

/// # Safety
/// `to` must point at a whole vector that nothing else refers to.
#[inline(always)]
unsafe fn store<S: Simd>(value: S::f32s, to: *mut f32) {
    // SAFETY: the caller's promise.
    value.store_slice(unsafe { slice::from_raw_parts_mut(to, S::f32s::LEN) });
}
