//! What an update reads, changes and keeps.

use std::collections::BTreeMap;

use surefoot_base::Watch;
use surefoot_env::Rng;
use surefoot_nn::{Optimizer, Passes};

use super::bonuses::Bonuses;
use super::surrogate::Scratch;
use crate::estimate::{Critic, Samples};
use crate::policy::Policy;
use crate::schedule::Scheduled;

/// What one update reads.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub samples: &'a Samples,
    /// How far the schedules have run, from 0 to 1.
    pub progress: f64,
    /// States in a minibatch.
    pub batch_size: usize,
    pub watch: &'a dyn Watch,
}

/// The options of gradient steps, whichever rule takes them.
#[derive(Clone, Copy)]
pub(crate) struct StepOptions {
    pub learning_rate: Scheduled,
    pub critic_learning_rate: Scheduled,
    pub max_grad_norm: Option<f64>,
    pub bonuses: Bonuses,
}

/// What one update changes.
pub(crate) struct Trainable<'a> {
    pub policy: &'a mut Policy,
    pub critic: Option<&'a mut Critic>,
    pub state: &'a mut UpdateState,
    pub rng: &'a mut Rng,
}

/// What updates keep from one to the next. Checkpoints hold it.
#[derive(Clone)]
pub(crate) struct UpdateState {
    /// The policy's.
    pub optimizer: Optimizer,
    /// The rule's own numbers, by name.
    pub variables: BTreeMap<String, f64>,
}

/// The memory that updates reuse.
#[derive(Default)]
pub(crate) struct UpdateBuffers {
    pub policy: Passes<Scratch>,
    pub critic: Passes,
}
