//! Neural networks at the CPU's limit. This crate knows nothing of reinforcement learning.
//!
//! A [`Model`] is a function of one flat parameter vector with three passes over a tile of rows: forward,
//! backward (Jᵀu) and forward mode (Jv). [`Passes`] runs them over whole batches on a [`Team`] of threads,
//! with results that do not depend on the number of threads, and an [`Optimizer`] applies the gradient.

mod activation;
mod activation_layer;
mod aligned;
pub mod as_bytes;
mod buffer;
mod conjugate_gradient;
mod convolution;
mod convolution_stack;
mod dense;
mod engine;
mod feature_extractor;
mod init;
mod kernel;
mod layer;
mod layout;
mod model;
mod network;
pub mod offload;
mod optimizer;
mod passes;
mod row_layer;
mod rows;
mod scorer;
mod table;
mod team;

pub use activation::Activation;
pub use aligned::ask_for_huge_pages;
pub use buffer::Buffer;
pub use conjugate_gradient::conjugate_gradient;
pub use convolution::{Filter, Picture};
pub use engine::{Engine, Failure, FixedTensor, Handle};
pub use kernel::{pixels, vector, wide};
pub use layer::Layer;
pub use layout::TensorLayout;
pub use model::{Granularity, Model, Tape, Workspace};
pub use network::Network;
pub use offload::Offloaded;
pub use optimizer::{Optimizer, OptimizerKind, clip_factor};
pub use passes::{Passes, Selection, Tile};
pub use rows::{RowWidth, Rows, RowsRef};
pub use scorer::Scorer;
pub use surefoot_simd::SimdLevel;
pub use table::Table;
pub use team::{Team, ThreadPool};
