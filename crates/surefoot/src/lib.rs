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
mod estimate;
mod evaluate;
mod learner;
mod parts;
mod policy;
pub mod run;
mod schedule;
mod spacing;
mod streams;
pub mod update;
mod user_code;
pub mod video;

pub use agent::{Agent, Batch, Resumable, ValueFunction};
pub use check::{Checkup, check};
pub use cluster::{Cluster, Receiver};
pub use collect::RAW_RETURN;
pub use environment::{Environment, Source};
pub use estimate::BaselineFunction;
pub use evaluate::{EPISODE_LIMIT, EvalOptions, Evaluation, evaluate};
pub use policy::{FeatureFunction, Features, Number, ObservedMask, Policy, Predictor, Relative, networks};
pub use surefoot_base::{Error, Result, Watch, suggestion};
pub use surefoot_env as env;
pub use surefoot_mdp as exact;
pub use surefoot_nn as nn;
pub use surefoot_nn::{Activation, Filter, OptimizerKind, SimdLevel};
pub use surefoot_planar as planar;
pub use surefoot_report::{self as report, Episode, Finding, Record};
pub use surefoot_settings::{self as settings, Algorithm, EnvName, EnvRecord, Settings};
pub use user_code::UserCode;

/// The Rust in the manual runs as tests.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/finite-mdps.md")]
#[doc = include_str!("../../../docs/planar.md")]
struct Manual;
