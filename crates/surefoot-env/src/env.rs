//! The trait for one environment.

use std::ops::Deref;

use crate::canvas::Frame;
use crate::random::Rng;
use crate::space::Space;

/// An action in its flat form, always inside the action space.
#[derive(Clone, Copy, Debug)]
pub struct Action<'a>(pub &'a [f32]);

impl Action<'_> {
    /// Which action of a discrete space this is.
    pub fn index(self) -> usize {
        self.0[0] as usize
    }
}

impl Deref for Action<'_> {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        self.0
    }
}

/// The result of one step.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Step {
    /// The reward for the step.
    pub reward: f64,
    /// The task is over, and nothing more could be earned.
    pub terminated: bool,
    /// The episode stops although the task is not over. [`Env::max_episode_steps`] does this for you.
    pub truncated: bool,
}

/// An environment. Draw all randomness from the `rng` passed in, and a seed will repeat a run exactly.
pub trait Env: Send + 'static {
    /// The space of observations.
    fn observation_space(&self) -> Space;

    /// The space of actions.
    fn action_space(&self) -> Space;

    /// The number of steps after which an episode is truncated.
    fn max_episode_steps(&self) -> Option<u64> {
        None
    }

    /// Starts an episode and writes its first observation.
    fn reset(&mut self, rng: &mut Rng, observation: &mut [f32]);

    /// Takes `action` and writes the next observation.
    fn step(&mut self, action: Action, rng: &mut Rng, observation: &mut [f32]) -> Step;

    /// Which discrete actions are allowed now: a flag per value, for each discrete element in turn.
    fn action_mask(&self) -> Option<&[bool]> {
        None
    }

    /// A picture of this moment, for videos. [`Canvas`](crate::Canvas) helps to draw one.
    fn render(&self) -> Option<Frame> {
        None
    }

    /// Everything that [`Env::restore`] needs to return to this moment. Vine sampling and exact resuming use it.
    fn snapshot(&self) -> Option<Vec<f64>> {
        None
    }

    /// Returns to the moment of a snapshot; `None` if `state` is not one.
    fn restore(&mut self, _state: &[f64]) -> Option<()> {
        None
    }
}
