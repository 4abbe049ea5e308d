use super::{pictures, write};
use crate::random::RngExt;
use crate::{Action, Env, Frame, Rng, Space, Step};

const GRAVITY: f64 = 9.8;
const POLE_MASS: f64 = 0.1;
const TOTAL_MASS: f64 = POLE_MASS + 1.0;
const HALF_LENGTH: f64 = 0.5;
const PUSH: f64 = 10.0;
const TIME_STEP: f64 = 0.02;
const MAX_POSITION: f64 = 2.4;
const MAX_ANGLE: f64 = 12.0_f64.to_radians();

/// `CartPole-v1` (Barto, Sutton and Anderson 1983). The state is position, velocity, angle and spin.
#[derive(Clone, Debug, Default)]
pub struct CartPole([f64; 4]);

impl Env for CartPole {
    fn observation_space(&self) -> Space {
        Space::symmetric(&[2.0 * MAX_POSITION as f32, f32::INFINITY, 2.0 * MAX_ANGLE as f32, f32::INFINITY])
    }

    fn action_space(&self) -> Space {
        Space::discrete(2)
    }

    fn max_episode_steps(&self) -> Option<u64> {
        Some(500)
    }

    fn reset(&mut self, rng: &mut Rng, observation: &mut [f32]) {
        self.0 = std::array::from_fn(|_| rng.random_range(-0.05..0.05));
        write(observation, self.0);
    }

    fn step(&mut self, action: Action, _: &mut Rng, observation: &mut [f32]) -> Step {
        let [_, velocity, angle, spin] = self.0;
        let (sin, cos) = angle.sin_cos();
        let moment = POLE_MASS * HALF_LENGTH;
        let push = PUSH * (2.0 * f64::from(action[0]) - 1.0);
        let drive = (push + moment * spin * spin * sin) / TOTAL_MASS;
        let angular =
            (GRAVITY * sin - cos * drive) / (HALF_LENGTH * (4.0 / 3.0 - POLE_MASS * cos * cos / TOTAL_MASS));
        let linear = drive - moment * angular * cos / TOTAL_MASS;
        for (value, rate) in self.0.iter_mut().zip([velocity, linear, spin, angular]) {
            *value += TIME_STEP * rate;
        }
        write(observation, self.0);
        Step {
            reward: 1.0,
            terminated: self.0[0].abs() > MAX_POSITION || self.0[2].abs() > MAX_ANGLE,
            truncated: false,
        }
    }

    fn render(&self) -> Option<Frame> {
        Some(pictures::cart_pole(self.0[0], self.0[2]))
    }

    array_snapshots!();
}
