//! Finite MDPs, solved exactly. They double as the oracle for everything that is sampled.
//!
//! Arrays are flat and row-major: a policy is `[S, A]`, with π(a|s) at `s * n_actions + a`.
//!
//! ```
//! use surefoot_mdp::{FiniteMdp, ImproveOptions, Method};
//!
//! let mdp = FiniteMdp::builtin("mdp/Chain", &Default::default())?;
//! let run = mdp.improve(Method::Trpo, 100, &ImproveOptions::default(), &())?;
//! assert!(mdp.solve(&())?.value - run.values[100] < 1e-6);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod ascent;
mod bounds;
pub mod builtin;
mod evaluate;
mod file;
mod gradient;
mod improve;
mod linear;
mod mdp;
mod minorise;
mod sampled_cpi;
mod sampler;
mod solve;
mod table;
mod validate;

pub use evaluate::Evaluation;
pub use improve::{ImproveOptions, Improvement, Method};
pub use mdp::{FiniteMdp, Transition};
pub use solve::Solution;
