//! Transcendental functions of whole vectors, accurate to a few units in the last place.

use std::f32::consts::LOG2_E;

use fearless_simd::prelude::*;

/// (2ʳ − 1)/r on [−½, ½], fitted by least squares at Chebyshev nodes; highest power first.
const EXP2_TAIL: [f32; 6] =
    [1.546_144_8e-4, 1.339_086_7e-3, 9.618_057e-3, 5.550_357e-2, 0.240_226_5, std::f32::consts::LN_2];

/// Adding this rounds to an integer and leaves that integer, plus the exponent bias, in the low bits.
const ROUNDER: f32 = (3 << 22) as f32 + 127.0;

/// Splits 2^(x·`factor`) into `power` · (1 + `tail`), where `power` is an exact power of two.
#[inline(always)]
fn exp2_parts<S: Simd>(simd: S, x: S::f32s, factor: f32) -> (S::f32s, S::f32s) {
    let rounded = x.mul_add(factor, ROUNDER);
    let fraction = x.mul_sub(factor, rounded - ROUNDER);
    let mut tail = S::f32s::splat(simd, EXP2_TAIL[0]);
    for &coefficient in &EXP2_TAIL[1..] {
        tail = tail.mul_add(fraction, coefficient);
    }
    (S::f32s::from_bits(rounded.to_bits() << 23), tail * fraction)
}

/// e^(x·`scale`) − 1, without cancellation near zero.
#[inline(always)]
fn exp_minus_one<S: Simd>(simd: S, x: S::f32s, scale: f32) -> S::f32s {
    let (power, tail) = exp2_parts(simd, x, scale * LOG2_E);
    power.mul_add(tail, power - 1.0)
}

/// eˣ. It is zero below −69, which keeps slow subnormal numbers out of whatever follows, and saturates at 88.
#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let (power, tail) = exp2_parts(simd, S::f32s::splat(simd, 88.0).min(x), LOG2_E);
    x.simd_lt(-69.0).select(S::f32s::splat(simd, 0.0), power.mul_add(tail, power))
}

/// tanh x
#[inline(always)]
pub fn tanh<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let growth = exp_minus_one(simd, x.max(-10.0).min(10.0), 2.0);
    growth / (growth + 2.0)
}

/// x above zero, and eˣ − 1 below (Clevert et al. 2016, eq. 15).
#[inline(always)]
pub fn elu<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    x.simd_gt(0.0).select(x, exp_minus_one(simd, x.max(-20.0), 1.0))
}
