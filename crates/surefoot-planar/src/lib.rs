//! A planar rigid-body simulator that solves MuJoCo's equations, with one environment per SIMD lane.
//!
//! A [`Robot`] describes a mechanism, and a [`Task`] adds rewards and episodes to it. Both are plain data.
//! [`ALL`] holds the four planar locomotion tasks of [`gymnasium`].
//!
//! ```
//! let mut task = surefoot_planar::gymnasium::hopper();
//! task.robot.gravity = 1.62;
//! let mut envs = task.factory()?(1);
//!
//! let mut observation = [0.0; 11];
//! let mut outcome = [surefoot_env::Outcome::default()];
//! envs.reset(&[0], Some(&[7]), &mut observation)?;
//! envs.step(&[0], &[0.1, -0.2, 0.0], &mut observation, &mut outcome)?;
//! # Ok::<(), surefoot_env::EnvError>(())
//! ```

mod check;
mod envs;
pub mod gymnasium;
mod mass;
mod options;
mod physics;
mod picture;
mod robot;
mod task;

pub use gymnasium::ALL;
pub use robot::{Body, Capsule, Floor, Fluid, Impedance, Integrator, Joint, Robot};
pub use task::{ExtraReward, Health, Noise, Precision, Task};
