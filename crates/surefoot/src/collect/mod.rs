//! Collecting rollouts with a frozen policy.
//!
//! The collector splits a run's environments into [`EnvShard`]s. A [`RolloutWorker`] steps each shard, and a
//! [`Transport`] leads to it: in a thread, or through a [`Channel`] in another process or a Ray actor.
//! Every environment has its own random stream, so the split changes no bit of the result.

mod collector;
mod packed_rollout;
mod plan;
mod random_policy;
mod remote;
mod restart;
mod rollout;
mod snapshot_check;
mod stepper;
mod sweep;
mod transport;
mod vine;
mod worker;

pub(crate) use collector::{Collector, WorkerHandle};
pub use plan::EnvShard;
pub(crate) use plan::{FirstAction, Quota, RolloutPlan, VinePlan};
pub use random_policy::seconds_per_step;
pub(crate) use random_policy::snapshot_fault;
pub use remote::{Channel, RemoteWorker, WorkerHost};
pub use restart::RestartPolicy;
pub(crate) use rollout::{End, Rollout, Segment};
pub use stepper::EnvOptions;
pub(crate) use stepper::Stepper;
pub use surefoot_report::Episode;
pub(crate) use sweep::{SWEEP_STEPS, Sweep, SweepEpisode};
pub use transport::Transport;
pub(crate) use worker::EnvState;
pub use worker::{RAW_RETURN, RolloutWorker};
