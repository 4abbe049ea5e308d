//! SIMD kernels, each written once for every instruction set.

pub(crate) mod narrow;
pub mod pixels;
pub(crate) mod places;
pub(crate) mod product;
pub(crate) mod transpose;
pub mod vector;
pub mod wide;
pub(crate) use pixels::PixelScale;
pub(crate) use product::Finish;
