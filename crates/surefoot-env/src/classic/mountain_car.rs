use super::{pictures, write};
use crate::random::RngExt;
use crate::{Action, Env, Frame, Rng, Space, Step};

const LEFT_WALL: f64 = -1.2;
const RIGHT_WALL: f64 = 0.6;
const MAX_SPEED: f64 = 0.07;

/// `MountainCar-v0` (Moore 1990). The state is position and velocity.
#[derive(Clone, Debug, Default)]
pub struct MountainCar([f64; 2]);

/// `MountainCarContinuous-v0`, whose state Gymnasium keeps in single precision.
#[derive(Clone, Debug, Default)]
pub struct MountainCarContinuous([f64; 2]);

fn state_space() -> Space {
    Space::vector(&[LEFT_WALL as f32, -MAX_SPEED as f32], &[RIGHT_WALL as f32, MAX_SPEED as f32])
}

fn start(rng: &mut Rng, observation: &mut [f32]) -> [f64; 2] {
    let state = [rng.random_range(-0.6..-0.4), 0.0];
    write(observation, state);
    state
}

/// Moves the car, and says whether it has passed `goal`.
fn drive(state: &mut [f64; 2], thrust: f64, goal: f64) -> bool {
    let velocity = (state[1] + (thrust - 0.0025 * (3.0 * state[0]).cos())).clamp(-MAX_SPEED, MAX_SPEED);
    let position = (state[0] + velocity).clamp(LEFT_WALL, RIGHT_WALL);
    *state = [position, if position == LEFT_WALL { velocity.max(0.0) } else { velocity }];
    position >= goal && velocity >= 0.0
}

impl Env for MountainCar {
    fn observation_space(&self) -> Space {
        state_space()
    }

    fn action_space(&self) -> Space {
        Space::discrete(3)
    }

    fn max_episode_steps(&self) -> Option<u64> {
        Some(200)
    }

    fn reset(&mut self, rng: &mut Rng, observation: &mut [f32]) {
        self.0 = start(rng, observation);
    }

    fn step(&mut self, action: Action, _: &mut Rng, observation: &mut [f32]) -> Step {
        let terminated = drive(&mut self.0, 0.001 * (f64::from(action[0]) - 1.0), 0.5);
        write(observation, self.0);
        Step { reward: -1.0, terminated, truncated: false }
    }

    fn render(&self) -> Option<Frame> {
        Some(pictures::mountain_car(self.0[0], 0.5))
    }

    array_snapshots!();
}

impl Env for MountainCarContinuous {
    fn observation_space(&self) -> Space {
        state_space()
    }

    fn action_space(&self) -> Space {
        Space::symmetric(&[1.0])
    }

    fn max_episode_steps(&self) -> Option<u64> {
        Some(999)
    }

    fn reset(&mut self, rng: &mut Rng, observation: &mut [f32]) {
        self.0 = start(rng, observation);
    }

    fn step(&mut self, action: Action, _: &mut Rng, observation: &mut [f32]) -> Step {
        let throttle = f64::from(action[0]);
        let terminated = drive(&mut self.0, 0.0015 * throttle.clamp(-1.0, 1.0), 0.45);
        self.0 = self.0.map(|value| f64::from(value as f32));
        write(observation, self.0);
        let prize = if terminated { 100.0 } else { 0.0 };
        Step { reward: prize - 0.1 * throttle * throttle, terminated, truncated: false }
    }

    fn render(&self) -> Option<Frame> {
        Some(pictures::mountain_car(self.0[0], 0.45))
    }

    array_snapshots!();
}
