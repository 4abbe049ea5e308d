//! What a worker is asked to collect, and from which environments.

use serde::{Deserialize, Serialize};

use super::stepper::EnvOptions;

/// The environments that one thread or process runs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct EnvShard {
    /// The index of the first.
    pub first: usize,
    /// How many.
    pub count: usize,
    /// The seed that each one's stream is derived from, with its index.
    pub seed: u64,
    /// How they are presented to the policy.
    pub options: EnvOptions,
}

/// How much to collect from each environment.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Quota {
    Steps(usize),
    Episodes(usize),
}

/// What one rollout consists of.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RolloutPlan {
    pub quota: Quota,
    pub vine: Option<VinePlan>,
}

/// How a branch gets its first action.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum FirstAction {
    /// Branch k takes action k.
    Each,
    Policy,
    Uniform,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct VinePlan {
    pub fraction: f64,
    /// Branches per state.
    pub actions: usize,
    pub first_action: FirstAction,
    pub length: usize,
    pub gamma: f64,
    pub common_random_numbers: bool,
}

impl VinePlan {
    pub fn is_self_normalized(&self) -> bool {
        self.first_action != FirstAction::Each
    }
}
