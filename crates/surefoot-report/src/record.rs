//! The lines of a run's two logs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The episodes behind a record's mean return, as in Stable-Baselines3.
pub const RECENT_EPISODES: usize = 100;

/// A finished episode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Episode {
    /// The environment that it ran in.
    pub env: usize,
    /// About how many steps the whole run had taken when it ended.
    pub steps: u64,
    /// The sum of its raw rewards.
    #[serde(rename = "return")]
    pub total_reward: f64,
    /// Its steps.
    pub length: u64,
    /// What the environment said about it.
    pub info: BTreeMap<String, f64>,
}

/// The state of a run after an iteration, or after a round of tiny ones. It is a line of `metrics.jsonl`.
///
/// Only `steps` has to be in a line, so that a log which has been cut down to a few figures still gives a report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Iterations so far.
    #[serde(default)]
    pub iteration: u64,
    /// Environment steps so far.
    pub steps: u64,
    /// Seconds of training so far.
    #[serde(default)]
    pub seconds: f64,
    /// Episodes finished so far.
    #[serde(default)]
    pub episodes: u64,
    /// The mean raw return of the last 100 episodes.
    pub episode_return: Option<f64>,
    /// Their mean length.
    pub episode_length: Option<f64>,
    /// The mean KL(old‖new) of the last update: on the whole batch for natural and trust-region steps, and
    /// otherwise on up to 256 of its states.
    #[serde(default)]
    pub kl: f64,
    /// The mean entropy of the policy that collected, with action bounds counted as −1 and 1.
    #[serde(default)]
    pub entropy: f64,
    /// The geometric mean of the continuous actions' standard deviations, in the same unit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action_std: Option<f64>,
    /// The share of continuous actions whose mean was beyond a bound.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saturation: Option<f64>,
    /// The least reward since the last record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reward_min: Option<f64>,
    /// The greatest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reward_max: Option<f64>,
    /// The mean KL by which refreshing the observation normaliser moved the policy before this iteration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub normalizer_kl: Option<f64>,
    /// The share of the targets' variance that the critic foresaw.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub explained_variance: Option<f64>,
    /// The critic's mean squared error before the update, in the environment's units.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value_loss: Option<f64>,
    /// The length of the gradient before clipping.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gradient_norm: Option<f64>,
    /// The scheduled learning rate.
    #[serde(default)]
    pub learning_rate: f64,
    /// Whether the natural or trust-region step was taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<bool>,
    /// The step lengths tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line_search_steps: Option<usize>,
    /// The rise of the surrogate that its gradient promised for the step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_gain: Option<f64>,
    /// The rise of the surrogate that the step gave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gain: Option<f64>,
    /// The weight of the KL penalty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kl_coef: Option<f64>,
    /// The seconds since the last record that went into collecting.
    #[serde(default)]
    pub collect_seconds: f64,
    /// Crashed environments and workers replaced so far.
    #[serde(default)]
    pub restarts: u64,
    /// The mean return of the periodic evaluation, if one was due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eval_return: Option<f64>,
    /// The mean of each logged `info` key over those of the last 100 episodes that have it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub info: BTreeMap<String, f64>,
}
