//! From samples to new parameters.
//!
//! | Rule | File |
//! |---|---|
//! | one gradient step: REINFORCE, actor-critic, A2C, A3C | `gradient.rs` |
//! | natural policy gradient | `natural.rs` |
//! | TRPO | `trust_region.rs` |
//! | PPO with a KL penalty | `kl_penalty.rs` |
//! | PPO with the clipped objective | `clipped.rs` |
//!
//! Each is an [`UpdateRule`] that works on a [`Problem`], and so can a rule of your own: see [`UpdateRule`].

mod bonuses;
mod clipped;
mod context;
mod critic_fit;
mod fisher;
mod gradient;
mod kl_penalty;
mod natural;
mod objective;
mod problem;
mod rule;
mod surrogate;
#[cfg(test)]
mod tests;
mod threads;
mod trust_region;
mod updater;
mod value_loss;

pub(crate) use bonuses::Bonuses;
pub(crate) use clipped::Clipped;
pub(crate) use context::{Context, StepOptions, Trainable, UpdateBuffers, UpdateState};
pub use fisher::Fisher;
pub(crate) use gradient::PolicyGradient;
pub(crate) use kl_penalty::KlPenalty;
pub(crate) use natural::Natural;
pub use objective::{Objective, Unclipped};
pub use problem::{Gradient, Problem};
pub use rule::{UpdateRule, UpdateStats};
pub use surrogate::Score;
pub(crate) use surrogate::{Surrogate, probe_rows};
pub(crate) use trust_region::TrustRegion;
pub(crate) use updater::{CriticTraining, Updater};
