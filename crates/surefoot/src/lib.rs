//! Fast policy-gradient reinforcement learning.
//!
//! Every algorithm is one loop (collect, estimate, update, record) with different parts in its slots.
//! [`Settings`] name the parts, an [`Agent`] runs them on an [`Environment`], and the result is a [`Policy`],
//! which a [`Predictor`] acts with.

mod agent;
pub mod analyze;
mod archive;
mod check;
mod cluster;
pub mod collect;
mod environment;
mod error;
mod estimate;
mod evaluate;
pub mod exact;
mod files;
mod finding;
mod learner;
mod policy;
pub mod report;
pub mod run;
mod schedule;
pub mod settings;
mod spacing;
mod streams;
mod update;
mod user_code;
pub mod video;
mod watch;

pub use agent::{Agent, Batch, Resumable, ValueFunction};
pub use check::{Checkup, check};
pub use cluster::{Cluster, Receiver};
pub use collect::Episode;
pub use environment::{EnvName, EnvRecord, Environment, RAW_RETURN, Source};
pub use error::{Error, Result, suggestion};
pub use estimate::BaselineFunction;
pub use evaluate::{EPISODE_LIMIT, EvalOptions, Evaluation, evaluate};
pub use finding::Finding;
pub use policy::{FeatureFunction, Features, Number, ObservedMask, Policy, Predictor, Relative, networks};
pub use run::Record;
pub use settings::{Algorithm, Settings};
pub use surefoot_env as env;
pub use surefoot_nn as nn;
pub use surefoot_nn::{Activation, Filter, OptimizerKind, SimdLevel};
pub use surefoot_planar as planar;
pub use user_code::UserCode;
pub use watch::Watch;

/// The Rust in the manual runs as tests.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/finite-mdps.md")]
#[doc = include_str!("../../../docs/planar.md")]
struct Manual;
