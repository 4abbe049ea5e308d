//! SIMD for every Surefoot kernel and simulator: the choice of instruction set at run time, a number type with one
//! value per lane, and elementary functions of whole vectors.

mod lanes;
mod level;
pub mod math;
mod trig;

pub use lanes::{Lanes, Real, Vector};
pub use level::SimdLevel;
pub use trig::sin_cos;

/// Runs `$body` compiled for `$level`. Whatever it calls must be `#[inline(always)]`, closures included,
/// or it is compiled without the level's instructions.
#[macro_export]
macro_rules! with_simd {
    ($level:expr, $simd:pat => $body:expr) => {
        fearless_simd::dispatch!($level.token(), $simd => $body)
    };
}
