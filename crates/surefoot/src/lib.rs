//! Fast policy-gradient reinforcement learning.

mod error;
pub mod exact;

pub use error::{Error, Result, suggestion};
