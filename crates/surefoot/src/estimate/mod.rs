//! From a rollout to samples: each action's target, less its state's baseline.

mod baseline;
mod critic;
mod estimator;
mod linear_baseline;
mod reward_scale;
mod samples;
mod sequences;
mod target;
#[cfg(test)]
mod tests;
mod value_scale;
mod values;
mod vine;

pub(crate) use baseline::Baseline;
pub use baseline::BaselineFunction;
pub(crate) use critic::{Critic, CriticForm, ValueNetwork};
pub(crate) use estimator::{Estimator, Models};
pub(crate) use linear_baseline::LinearBaseline;
pub(crate) use reward_scale::{RewardScale, with_offset};
pub(crate) use samples::Samples;
pub(crate) use sequences::Sequences;
pub(crate) use target::{Discount, Target};
pub(crate) use value_scale::ValueScale;
pub(crate) use values::{ValueOptions, ValueStatistics, Values};
