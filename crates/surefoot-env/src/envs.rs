//! The trait for a batch of environments.

use serde::{Deserialize, Serialize};

use crate::canvas::Frame;
use crate::space::Space;

/// A failure inside an environment.
pub type EnvError = Box<dyn std::error::Error + Send + Sync>;

/// Why an environment has no snapshot to give. Unlike any other [`EnvError`], it does not stop a run.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoSnapshot(pub String);

/// What all environments of a batch have in common.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EnvSpec {
    /// The space of observations.
    pub observation_space: Space,
    /// The space of actions.
    pub action_space: Space,
    /// A time limit that the caller has to apply.
    pub max_episode_steps: Option<u64>,
}

/// Where a step left its episode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    /// The episode goes on.
    #[default]
    Running,
    /// The episode goes on, but for learning nothing that follows counts towards what came before.
    LostLife,
    /// The task is over.
    Terminated,
    /// The episode stops although the task is not over.
    Truncated,
    /// No step took place: the action was ignored, and the observation is the first of an episode.
    Started,
    /// The environment failed and was replaced. The observation is the first of the new one.
    Restarted,
}

impl Status {
    /// Whether the same episode goes on.
    #[inline]
    pub fn goes_on(self) -> bool {
        matches!(self, Self::Running | Self::LostLife)
    }

    /// The status for Gymnasium's two flags. Termination wins, as nothing can follow it.
    #[inline]
    pub fn from_flags(terminated: bool, truncated: bool) -> Self {
        match (terminated, truncated) {
            (true, _) => Self::Terminated,
            (false, true) => Self::Truncated,
            (false, false) => Self::Running,
        }
    }
}

/// The result of one environment's step.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outcome {
    /// The reward for the step.
    pub reward: f64,
    /// Where the step left the episode.
    pub status: Status,
}

/// A moment of one environment, as plain data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The state that is numbers.
    pub numbers: Vec<f64>,
    /// The rest, such as the random stream.
    pub bytes: Vec<u8>,
}

/// Environments that step together, into buffers that the caller owns.
///
/// Each call names the environments that it concerns, in rising order, and has one row for each of them.
/// An environment's results never depend on which others share the call. Nothing resets by itself: the step
/// that ends an episode gives its final observation.
pub trait Envs: Send {
    /// The spaces and the time limit.
    fn spec(&self) -> &EnvSpec;

    /// The number of environments.
    fn count(&self) -> usize;

    /// Starts new episodes. `seeds`, one per row, start new random streams; without them the streams go on.
    fn reset(
        &mut self,
        envs: &[usize],
        seeds: Option<&[u64]>,
        observations: &mut [f32],
    ) -> Result<(), EnvError>;

    /// Takes one action in each of `envs`.
    fn step(
        &mut self,
        envs: &[usize],
        actions: &[f32],
        observations: &mut [f32],
        outcomes: &mut [Outcome],
    ) -> Result<(), EnvError>;

    /// From now on, gives each element of an observation less its `origin`, taken off before it is rounded to `f32`.
    ///
    /// An empty origin takes nothing off. Environments that compute in `f32` return false, and leave it to the caller.
    fn set_origin(&mut self, _origin: &[f64]) -> bool {
        false
    }

    /// Whether stepping any environment steps them all, so that none can wait in mid-episode for the others.
    fn is_lockstep(&self) -> bool {
        false
    }

    /// The discrete actions that `env` allows now; `None` allows all.
    fn mask(&mut self, _env: usize) -> Result<Option<&[bool]>, EnvError> {
        Ok(None)
    }

    /// Named numbers about the episode that `env` has just ended, for the log.
    fn episode_info(&mut self, _env: usize) -> Result<Vec<(String, f64)>, EnvError> {
        Ok(Vec::new())
    }

    /// Every name that `env` has something for about that episode, logged or not.
    fn episode_info_keys(&mut self, _env: usize) -> Result<Vec<String>, EnvError> {
        Ok(Vec::new())
    }

    /// How many environments have failed and been replaced since the last call.
    fn take_restarts(&mut self) -> u64 {
        0
    }

    /// A picture of `env`, if it can make one.
    fn render(&mut self, _env: usize) -> Result<Option<Frame>, EnvError> {
        Ok(None)
    }

    /// The present moment of `env`, or [`NoSnapshot`].
    fn snapshot(&mut self, _env: usize) -> Result<Snapshot, EnvError> {
        Err(NoSnapshot("this kind of environment has none".into()).into())
    }

    /// Returns `env` to a snapshot of it. With a `seed`, it goes on from there with a new random stream.
    fn restore(&mut self, _env: usize, _snapshot: &Snapshot, _seed: Option<u64>) -> Result<(), EnvError> {
        Err(NoSnapshot("this kind of environment has none".into()).into())
    }
}
