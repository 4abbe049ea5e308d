//! The rewards, observations and episodes that make a robot an environment.

use rand_distr::StandardNormal;
use surefoot_env::random::RngExt;
use surefoot_env::{Dtype, EnvSpec, Outcome, Rng, Space, Status};

use crate::robot::{Robot, SLIDES};

/// A reward of your own, from the positions and velocities after a step and the action that led to them.
pub type ExtraReward = fn(&[f64], &[f64], &[f32]) -> f64;

/// A locomotion task. An observation is the robot's positions followed by its velocities.
#[derive(Clone, Debug)]
pub struct Task {
    /// What moves.
    pub robot: Robot,
    /// The integrator steps in one environment step.
    pub frame_skip: usize,
    /// The time limit, which the caller applies.
    pub max_episode_steps: u64,
    /// The reward for each m/s along x.
    pub forward_reward_weight: f64,
    /// The cost of the action's squared length, taken before the action is clamped to [−1, 1].
    pub ctrl_cost_weight: f64,
    /// Added to the reward.
    pub extra_reward: Option<ExtraReward>,
    /// What it means to stay upright; `None` if the robot cannot fall.
    pub health: Option<Health>,
    /// The size of the noise that a reset adds to the rest pose. It is uniform for positions.
    pub reset_noise_scale: f64,
    /// The shape of that noise for velocities.
    pub velocity_noise: Noise,
    /// Whether observations leave out x, and z too if there is no floor.
    pub exclude_current_positions_from_observation: bool,
    /// Observed velocities are clamped to within this of zero.
    pub observed_speed_limit: f64,
    /// The number type of the physics.
    pub precision: Precision,
}

/// The states that count as upright. Each range is `[least, greatest]` and excludes both.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Health {
    /// The reward for a step that ends in a healthy state.
    pub reward: f64,
    /// Whether an unhealthy state ends the episode.
    pub terminates: bool,
    /// The range of the root's z coordinate.
    pub z_range: [f64; 2],
    /// The range of the root's angle.
    pub angle_range: [f64; 2],
    /// The range of every angle and every velocity.
    pub state_range: Option<[f64; 2]>,
}

/// A distribution of noise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Noise {
    /// Uniform between minus and plus the scale.
    Uniform,
    /// Normal, with the scale as its standard deviation.
    Normal,
}

/// The number type of the physics. Between steps, states are always held in `f64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// The fast one.
    F32,
    /// Half as many lanes, for checks of accuracy.
    F64,
}

impl Task {
    /// The task of moving `robot` forward for 1,000 steps, at a small cost for effort.
    pub fn new(robot: Robot) -> Self {
        Self {
            robot,
            frame_skip: 4,
            max_episode_steps: 1000,
            forward_reward_weight: 1.0,
            ctrl_cost_weight: 1e-3,
            extra_reward: None,
            health: None,
            reset_noise_scale: 5e-3,
            velocity_noise: Noise::Uniform,
            exclude_current_positions_from_observation: true,
            observed_speed_limit: f64::INFINITY,
            precision: Precision::F32,
        }
    }

    pub(crate) fn spec(&self) -> EnvSpec {
        let width = 2 * self.robot.coordinates() - self.hidden_positions();
        EnvSpec {
            observation_space: Space::Box {
                shape: vec![width],
                low: vec![f64::NEG_INFINITY; width],
                high: vec![f64::INFINITY; width],
                dtype: Dtype::Float64,
            },
            action_space: Space::symmetric(&vec![1.0; self.robot.motors()]),
            max_episode_steps: Some(self.max_episode_steps),
        }
    }

    fn hidden_positions(&self) -> usize {
        match (self.exclude_current_positions_from_observation, self.robot.floor) {
            (false, _) => 0,
            (true, Some(_)) => 1,
            (true, None) => SLIDES,
        }
    }

    /// Draws the first state of an episode.
    pub(crate) fn start(&self, rng: &mut Rng, state: &mut [f64]) {
        let coordinates = self.robot.coordinates();
        for (index, value) in state.iter_mut().enumerate() {
            let noise = match self.velocity_noise {
                Noise::Normal if index >= coordinates => rng.sample(StandardNormal),
                _ => 2.0 * rng.random::<f64>() - 1.0,
            };
            *value = self.reset_noise_scale * noise;
        }
        state[1] += self.robot.rest_z;
    }

    #[inline]
    pub(crate) fn observe(&self, state: &[f64], observation: &mut [f32]) {
        let (positions, velocities) = state.split_at(self.robot.coordinates());
        let positions = &positions[self.hidden_positions()..];
        let (seen_positions, seen_velocities) = observation.split_at_mut(positions.len());
        for (seen, &position) in seen_positions.iter_mut().zip(positions) {
            *seen = position as f32;
        }
        let limit = self.observed_speed_limit as f32;
        for (seen, &velocity) in seen_velocities.iter_mut().zip(velocities) {
            *seen = (velocity as f32).clamp(-limit, limit);
        }
    }

    /// The outcome of a step that took the robot from `x_before` to `state`.
    #[inline]
    pub(crate) fn judge(&self, x_before: f64, state: &[f64], action: &[f32]) -> Outcome {
        let speed = (state[0] - x_before) / (self.robot.timestep * self.frame_skip as f64);
        let effort: f64 = action.iter().map(|&torque| f64::from(torque).powi(2)).sum();
        let mut reward = self.forward_reward_weight * speed - self.ctrl_cost_weight * effort;
        if let Some(extra_reward) = self.extra_reward {
            let (positions, velocities) = state.split_at(self.robot.coordinates());
            reward += extra_reward(positions, velocities, action);
        }
        let mut terminated = false;
        match &self.health {
            Some(health) if health.admits(state) => reward += health.reward,
            Some(health) => terminated = health.terminates,
            None => {}
        }
        Outcome { reward, status: Status::from_flags(terminated, false) }
    }
}

impl Health {
    #[inline]
    fn admits(&self, state: &[f64]) -> bool {
        let within = |[least, greatest]: [f64; 2], value: f64| least < value && value < greatest;
        within(self.z_range, state[1])
            && within(self.angle_range, state[SLIDES])
            && self.state_range.is_none_or(|range| state[SLIDES..].iter().all(|&value| within(range, value)))
    }
}
