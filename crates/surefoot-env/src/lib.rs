//! Spaces, the environment traits and the built-in environments. This crate knows nothing of learning.
//!
//! Implement [`Env`] for an environment of your own. [`Envs`] is the batch form that training uses.

pub mod builtin;
mod canvas;
pub mod classic;
mod env;
mod envs;
mod frame_stack;
mod many;
pub mod random;
mod shrink;
mod space;

pub use canvas::{Canvas, Colour, Frame};
pub use env::{Action, Env, Step};
pub use envs::{EnvError, EnvSpec, Envs, NoSnapshot, Outcome, Snapshot, Status};
pub use frame_stack::FrameStack;
pub use many::Many;
pub use random::Rng;
pub use shrink::Shrinker;
pub use space::{Dtype, Element, Space};
