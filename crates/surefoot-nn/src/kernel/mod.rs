//! SIMD kernels, each written once for every instruction set.

pub(crate) mod math;
pub(crate) mod narrow;
pub(crate) mod product;
pub(crate) mod transpose;
pub mod vector;
