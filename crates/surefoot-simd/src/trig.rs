//! Sine and cosine from additions and products alone, so that instruction sets agree on them.

use std::f64::consts::{PI, TAU};

use crate::lanes::{Lanes, Real};

/// The Taylor coefficients ±1/n! of the cosine (even n) and the sine (odd n).
const SERIES: [f64; <f64 as Real>::SERIES_DEGREE + 1] = {
    let mut series = [1.0; _];
    let mut n = 2;
    while n < series.len() {
        series[n] = -series[n - 2] / (n * (n - 1)) as f64;
        n += 1;
    }
    series
};

/// π to so few bits that its multiples are exact.
const SHORT_PI: f64 = 201.0 / 64.0;

/// The sine and the cosine of `angle`.
#[inline(always)]
pub fn sin_cos<L: Lanes>(angle: L) -> (L, L) {
    // Half the angle lies within π/2 of a multiple of π, and doubling cancels that multiple's sign.
    let turns = (angle * angle.constant(1.0 / TAU)).round_ties_even();
    let half = turns.mul_add(angle.constant(-SHORT_PI), angle * angle.constant(0.5));
    let half = turns.mul_add(angle.constant(SHORT_PI - PI), half);
    let degree = L::Real::SERIES_DEGREE;
    let (sin, cos) = (half * series(half * half, degree - 1), series(half * half, degree));
    let twice_sin = sin + sin;
    (twice_sin * cos, (-twice_sin).mul_add(sin, angle.constant(1.0)))
}

/// Horner's rule over every second coefficient, from `degree` down.
#[inline(always)]
fn series<L: Lanes>(square: L, degree: usize) -> L {
    let mut sum = square.constant(SERIES[degree]);
    for step in 1..degree / 2 + 1 {
        sum = sum.mul_add(square, square.constant(SERIES[degree - 2 * step]));
    }
    sum
}
