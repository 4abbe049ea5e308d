//! Gymnasium's classic-control tasks. From the same state, each takes the same steps as Gymnasium's.

/// Implements snapshots for an environment whose whole state is the array `self.0`.
macro_rules! array_snapshots {
    () => {
        fn snapshot(&self) -> Option<Vec<f64>> {
            Some(self.0.to_vec())
        }

        fn restore(&mut self, state: &[f64]) -> Option<()> {
            state.try_into().ok().map(|state| self.0 = state)
        }
    };
}

mod acrobot;
mod cart_pole;
mod mountain_car;
mod pendulum;
mod pictures;

pub use acrobot::Acrobot;
pub use cart_pole::CartPole;
pub use mountain_car::{MountainCar, MountainCarContinuous};
pub use pendulum::Pendulum;

fn write<const N: usize>(observation: &mut [f32], values: [f64; N]) {
    observation.copy_from_slice(&values.map(|value| value as f32));
}

/// The same angle in [−π, π].
fn wrap(angle: f64) -> f64 {
    use std::f64::consts::TAU;
    // The cast truncates in one instruction, where `round` would call the C library.
    let turns = (angle / TAU + 0.5_f64.copysign(angle)) as i64;
    angle - turns as f64 * TAU
}
