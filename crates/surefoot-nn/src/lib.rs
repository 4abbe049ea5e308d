//! Neural networks at the CPU's limit. This crate knows nothing of reinforcement learning.
//!
//! A [`Model`] is a function of one flat parameter vector with three passes over a tile of rows: forward,
//! backward (Jᵀu) and forward mode (Jv). [`Passes`] runs them over whole batches on a [`Team`] of threads,
//! with results that do not depend on the number of threads, and an [`Optimizer`] applies the gradient.

mod activation;
mod aligned;
mod buffer;
mod convolution;
mod dense;
mod init;
mod kernel;
mod layout;
mod model;
mod network;
pub mod offload;
mod optimizer;
mod passes;
mod scorer;
mod table;
mod team;
mod tower;
mod trunk;

pub use activation::Activation;
pub use aligned::ask_for_huge_pages;
pub use buffer::Buffer;
pub use convolution::{Filter, Picture};
pub use kernel::{pixels, vector, wide};
pub use layout::TensorLayout;
pub use model::{Grain, Model, Tape, Workspace};
pub use network::{Network, NetworkShape};
pub use offload::{Engine, Failure, Handle, Offloaded};
pub use optimizer::{Optimizer, OptimizerKind, clip_factor};
pub use passes::{Batch, Passes, Tile};
pub use scorer::Scorer;
pub use surefoot_simd::SimdLevel;
pub use table::Table;
pub use team::{Team, ThreadPool};
pub use tower::TowerShape;
