//! What never changes about a policy.

use serde::{Deserialize, Serialize};
use surefoot_env::Space;
use surefoot_settings::EnvName;

use super::architecture::Architecture;
use super::images::Image;

/// The header of a policy file has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Description {
    /// Of one frame.
    pub observation_space: Space,
    pub action_space: Space,
    pub architecture: Architecture,
    /// The frames in a stack, if they are stacked.
    pub frame_stack: Option<usize>,
    pub images: Vec<Image>,
    /// The base in which the network reads large choices, if it does not read each as one digit.
    pub digit_base: Option<usize>,
    /// Whether the network has an output for the value.
    pub has_value: bool,
    /// Where it was trained, with which time limit, and whether it obeyed masks there.
    pub env: Option<EnvName>,
    pub max_episode_steps: Option<u64>,
    pub action_masking: bool,
    /// Whether a mask in the observation counts too. In files of version 1 it is only a feature.
    pub obeys_observed_mask: bool,
    pub seed: u64,
}
