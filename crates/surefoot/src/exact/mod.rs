//! Finite MDPs, solved exactly. They double as the oracle for everything that is sampled.
//!
//! Arrays are flat and row-major: a policy is `[S, A]`, with π(a|s) at `s * n_actions + a`.
//!
//! ```
//! use surefoot::exact::{FiniteMdp, ImproveOptions, Method};
//!
//! let mdp = FiniteMdp::builtin("mdp/Chain", &Default::default())?;
//! let run = mdp.improve(Method::Trpo, 100, &ImproveOptions::default(), &|| false)?;
//! assert!(mdp.solve(&|| false)?.value - run.values[100] < 1e-6);
//! # Ok::<(), surefoot::Error>(())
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

/// Asked now and then during long work, which ends with [`Error::Interrupted`](crate::Error::Interrupted)
/// once the answer is true. `&|| false` never interrupts.
pub type Interrupted<'a> = &'a dyn Fn() -> bool;

fn poll(interrupted: Interrupted) -> crate::Result<()> {
    if interrupted() { Err(crate::Error::Interrupted) } else { Ok(()) }
}
