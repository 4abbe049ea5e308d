//! Collecting rollouts with a frozen policy.
//!
//! Threads and worker processes all run the one loop in [`Runner`], each on its [`Share`] of the environments.
//! Every environment has its own random stream, so the split changes no bit of the result.

mod collector;
mod crew;
mod replay;
mod rollout;
mod runner;
mod stage;
mod sweep;
mod tryout;
mod vine;
mod wire;

pub use collector::{Channel, Collector};
pub(crate) use crew::{Crew, Member};
pub use rollout::Episode;
pub(crate) use rollout::{End, Rollout, Segment};
pub(crate) use runner::{EnvState, Plan, Quota};
pub use runner::{Runner, Share};
pub use stage::Rules;
pub(crate) use stage::Stage;
pub(crate) use sweep::{SWEEP_STEPS, Sweep, SweepEpisode};
pub use tryout::seconds_per_step;
pub(crate) use tryout::snapshot_fault;
pub(crate) use vine::VinePlan;
