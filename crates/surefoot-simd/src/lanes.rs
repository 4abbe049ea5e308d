//! A number type with one value per SIMD lane, such as one for each of several environments.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

use fearless_simd::SimdFloatElement;
use fearless_simd::prelude::*;

/// `f32` or `f64`.
pub trait Real: SimdFloatElement + Into<f64> + 'static {
    /// The degree at which the series of sine and cosine reach this type's precision on [−π/2, π/2].
    const SERIES_DEGREE: usize;

    /// The nearest number to `value`.
    fn nearest(value: f64) -> Self;
}

impl Real for f32 {
    const SERIES_DEGREE: usize = 12;

    #[inline(always)]
    fn nearest(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    const SERIES_DEGREE: usize = 22;

    #[inline(always)]
    fn nearest(value: f64) -> Self {
        value
    }
}

/// A SIMD vector, without the type parameters that `fearless_simd` would spread through its users.
///
/// A value proves that the CPU has its instructions, so new values are made from an existing one.
pub trait Lanes:
    Copy
    + Send
    + 'static
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// The type of one lane.
    type Real: Real;
    /// A flag per lane.
    type Mask: Copy
        + Send
        + BitAnd<Output = Self::Mask>
        + BitOr<Output = Self::Mask>
        + BitXor<Output = Self::Mask>
        + Not<Output = Self::Mask>;
    /// The number of lanes.
    const WIDTH: usize;

    /// Runs `work` compiled for this type's instructions. All that it calls must be `#[inline(always)]`.
    fn vectorize(self, work: impl FnOnce());
    /// `value` in every lane.
    fn constant(self, value: f64) -> Self;
    /// `value` in every lane.
    fn mask(self, value: bool) -> Self::Mask;
    /// The value in one lane.
    fn lane(&self, index: usize) -> f64;
    /// Sets one lane.
    fn set_lane(&mut self, index: usize, value: f64);
    /// `self` · `factor` + `term`, fused where the CPU can.
    fn mul_add(self, factor: Self, term: Self) -> Self;
    /// The lesser in each lane.
    fn min(self, other: Self) -> Self;
    /// The greater in each lane.
    fn max(self, other: Self) -> Self;
    /// The absolute values.
    fn abs(self) -> Self;
    /// The square roots.
    fn sqrt(self) -> Self;
    /// The nearest whole numbers.
    fn round_ties_even(self) -> Self;
    /// Where `self` < `other`.
    fn below(self, other: Self) -> Self::Mask;
    /// `yes` where `mask` is set, and `no` elsewhere.
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;
    /// Whether `mask` is set in any lane.
    fn any(mask: Self::Mask) -> bool;
}

/// The widest vector of `R` in the instruction set `S`.
#[derive(Clone, Copy)]
pub struct Vector<S: Simd, R: Real>(R::Native<S>);

impl<S: Simd, R: Real> Vector<S, R> {
    /// Zero in every lane.
    pub fn zero(simd: S) -> Self {
        Self(R::Native::<S>::splat(simd, R::default()))
    }
}

/// Methods that only pass their arguments on to the wrapped vector.
macro_rules! forward {
    ($($method:ident($($argument:ident),*)),*) => {$(
        #[inline(always)]
        fn $method(self $(, $argument: Self)*) -> Self {
            Self(self.0.$method($($argument.0),*))
        }
    )*};
}

macro_rules! forward_operators {
    ($($operator:ident::$method:ident($($argument:ident)?)),*) => {$(
        impl<S: Simd, R: Real> $operator for Vector<S, R> {
            type Output = Self;
            forward!($method($($argument)?));
        }
    )*};
}

forward_operators!(Add::add(other), Sub::sub(other), Mul::mul(other), Div::div(other), Neg::neg());

impl<S: Simd, R: Real> Lanes for Vector<S, R> {
    type Real = R;
    type Mask = <R::Native<S> as SimdBase<S>>::Mask;
    const WIDTH: usize = R::Native::<S>::LEN;

    forward!(mul_add(factor, term), min(other), max(other), abs(), sqrt(), round_ties_even());

    #[inline(always)]
    fn vectorize(self, work: impl FnOnce()) {
        self.0.token().vectorize(work);
    }

    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Self(R::Native::<S>::splat(self.0.token(), R::nearest(value)))
    }

    #[inline(always)]
    fn mask(self, value: bool) -> Self::Mask {
        Self::Mask::splat(self.0.token(), value)
    }

    #[inline(always)]
    fn lane(&self, index: usize) -> f64 {
        self.0.as_slice()[index].into()
    }

    #[inline(always)]
    fn set_lane(&mut self, index: usize, value: f64) {
        self.0.as_mut_slice()[index] = R::nearest(value);
    }

    #[inline(always)]
    fn below(self, other: Self) -> Self::Mask {
        self.0.simd_lt(other.0)
    }

    #[inline(always)]
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self {
        Self(mask.select(yes.0, no.0))
    }

    #[inline(always)]
    fn any(mask: Self::Mask) -> bool {
        mask.any_true()
    }
}
