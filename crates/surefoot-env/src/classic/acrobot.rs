use std::f64::consts::PI;

use super::{pictures, wrap, write};
use crate::random::RngExt;
use crate::{Action, Env, Frame, Rng, Space, Step};

const GRAVITY: f64 = 9.8;
const MAX_SPINS: [f64; 2] = [4.0 * PI, 9.0 * PI];
const TIME_STEP: f64 = 0.2;

/// `Acrobot-v1` (Sutton 1996): two links of unit mass, length and inertia, with a motor between them.
/// The state is the two joint angles, then their spins.
#[derive(Clone, Debug, Default)]
pub struct Acrobot([f64; 4]);

/// The state's time derivative.
fn rates([shoulder, elbow, shoulder_spin, elbow_spin]: [f64; 4], torque: f64) -> [f64; 4] {
    let ((sin1, cos1), (sin2, cos2)) = (shoulder.sin_cos(), elbow.sin_cos());
    let (upper_inertia, coupling, lower_inertia) = (3.5 + cos2, 1.25 + 0.5 * cos2, 1.25);
    let lower_weight = 0.5 * GRAVITY * (sin1 * cos2 + cos1 * sin2);
    let upper_bias =
        1.5 * GRAVITY * sin1 + lower_weight - sin2 * elbow_spin * (0.5 * elbow_spin + shoulder_spin);
    let lower_bias = lower_weight + 0.5 * sin2 * shoulder_spin * shoulder_spin;
    let ratio = coupling / upper_inertia;
    let elbow_rate = (torque + ratio * upper_bias - lower_bias) / (lower_inertia - coupling * ratio);
    [shoulder_spin, elbow_spin, -(coupling * elbow_rate + upper_bias) / upper_inertia, elbow_rate]
}

impl Acrobot {
    /// Writes the observation and returns the height of the tip.
    fn observe(&self, observation: &mut [f32]) -> f64 {
        let ((sin1, cos1), (sin2, cos2)) = (self.0[0].sin_cos(), self.0[1].sin_cos());
        write(observation, [cos1, sin1, cos2, sin2, self.0[2], self.0[3]]);
        -cos1 - (cos1 * cos2 - sin1 * sin2)
    }
}

impl Env for Acrobot {
    fn observation_space(&self) -> Space {
        Space::symmetric(&[1.0, 1.0, 1.0, 1.0, MAX_SPINS[0] as f32, MAX_SPINS[1] as f32])
    }

    fn action_space(&self) -> Space {
        Space::discrete(3)
    }

    fn max_episode_steps(&self) -> Option<u64> {
        Some(500)
    }

    fn reset(&mut self, rng: &mut Rng, observation: &mut [f32]) {
        self.0 = std::array::from_fn(|_| rng.random_range(-0.1_f32..0.1).into());
        self.observe(observation);
    }

    fn step(&mut self, action: Action, _: &mut Rng, observation: &mut [f32]) -> Step {
        let torque = f64::from(action[0]) - 1.0;
        let ahead = |rate: [f64; 4], time: f64| std::array::from_fn(|i| self.0[i] + time * rate[i]);
        // One step of the classic Runge-Kutta method.
        let k1 = rates(self.0, torque);
        let k2 = rates(ahead(k1, TIME_STEP / 2.0), torque);
        let k3 = rates(ahead(k2, TIME_STEP / 2.0), torque);
        let k4 = rates(ahead(k3, TIME_STEP), torque);
        let next: [f64; 4] =
            ahead(std::array::from_fn(|i| k1[i] + 2.0 * k2[i] + 2.0 * k3[i] + k4[i]), TIME_STEP / 6.0);
        let spin = |joint: usize| next[2 + joint].clamp(-MAX_SPINS[joint], MAX_SPINS[joint]);
        self.0 = [wrap(next[0]), wrap(next[1]), spin(0), spin(1)];
        let terminated = self.observe(observation) > 1.0;
        Step { reward: if terminated { 0.0 } else { -1.0 }, terminated, truncated: false }
    }

    fn render(&self) -> Option<Frame> {
        Some(pictures::acrobot(self.0[0], self.0[1]))
    }

    array_snapshots!();
}
