//! Fast policy-gradient reinforcement learning.

mod error;

pub use error::{Error, Result, suggestion};
