use std::f64::consts::PI;

use super::{pictures, wrap, write};
use crate::random::RngExt;
use crate::{Action, Env, Frame, Rng, Space, Step};

const GRAVITY: f64 = 10.0;
const MAX_TORQUE: f32 = 2.0;
const MAX_SPIN: f64 = 8.0;
const TIME_STEP: f64 = 0.05;

/// `Pendulum-v1`: a rod of unit mass and length. The state is its angle from upright, and its spin.
#[derive(Clone, Debug, Default)]
pub struct Pendulum {
    angle: f64,
    spin: f64,
    /// The angle in [−π, π] and its sine, which both the observation and the next step need.
    wrapped: f64,
    sin: f64,
}

impl Pendulum {
    fn place(&mut self, angle: f64, spin: f64) -> [f64; 3] {
        let wrapped = wrap(angle);
        let (sin, cos) = wrapped.sin_cos();
        *self = Self { angle, spin, wrapped, sin };
        [cos, sin, spin]
    }
}

impl Env for Pendulum {
    fn observation_space(&self) -> Space {
        Space::symmetric(&[1.0, 1.0, MAX_SPIN as f32])
    }

    fn action_space(&self) -> Space {
        Space::symmetric(&[MAX_TORQUE])
    }

    fn max_episode_steps(&self) -> Option<u64> {
        Some(200)
    }

    fn reset(&mut self, rng: &mut Rng, observation: &mut [f32]) {
        write(observation, self.place(rng.random_range(-PI..PI), rng.random_range(-1.0..1.0)));
    }

    fn step(&mut self, action: Action, _: &mut Rng, observation: &mut [f32]) -> Step {
        // Gymnasium leaves the torque terms in single precision.
        let torque = action[0].clamp(-MAX_TORQUE, MAX_TORQUE);
        let cost = self.wrapped.powi(2) + 0.1 * self.spin.powi(2) + f64::from(0.001 * (torque * torque));
        let acceleration = 1.5 * GRAVITY * self.sin + f64::from(3.0 * torque);
        let spin = (self.spin + acceleration * TIME_STEP).clamp(-MAX_SPIN, MAX_SPIN);
        write(observation, self.place(self.angle + spin * TIME_STEP, spin));
        Step { reward: -cost, ..Step::default() }
    }

    fn render(&self) -> Option<Frame> {
        Some(pictures::pendulum(self.angle))
    }

    fn snapshot(&self) -> Option<Vec<f64>> {
        Some(vec![self.angle, self.spin])
    }

    fn restore(&mut self, state: &[f64]) -> Option<()> {
        let &[angle, spin] = state else { return None };
        self.place(angle, spin);
        Some(())
    }
}
