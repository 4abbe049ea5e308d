//! The machine's arithmetic limit.

use std::hint::black_box;

use fearless_simd::prelude::*;
use surefoot_simd::{SimdLevel, with_simd};

/// Does 10¹⁰ floating-point operations on each core at once, with nothing to load or store.
pub fn saturate_cores() {
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| with_simd!(SimdLevel::active(), simd => saturate(simd)));
        }
    });
}

#[inline(always)]
fn saturate<S: Simd>(simd: S) {
    const CHAINS: usize = 12;
    let factor = S::f32s::splat(simd, black_box(0.5));
    let mut sums = black_box([factor; CHAINS]);
    for _ in 0..10_000_000_000 / (2 * CHAINS * S::f32s::LEN) {
        for sum in &mut sums {
            *sum = sum.mul_add(factor, factor);
        }
    }
    black_box(sums);
}
