//! Advances time.

use surefoot_simd::Lanes;

use super::bodies::Coordinate;
use super::dynamics::Dynamics;

/// For each Runge-Kutta stage, in timesteps: its share of the result, and the next stage's time.
const STAGES: [(f64, Option<f64>); 4] =
    [(1.0 / 6.0, Some(0.5)), (1.0 / 3.0, Some(0.5)), (1.0 / 3.0, Some(1.0)), (1.0 / 6.0, None)];

/// One coordinate over an environment step.
#[derive(Clone, Copy)]
pub(super) struct Track<L> {
    pub start: L,
    /// The distance from `start`, which keeps its digits however far the robot has come.
    pub travel: L,
    pub velocity: L,
    /// What the Runge-Kutta stages so far add to the position and the velocity.
    change: Coordinate<L>,
}

impl<L: Lanes> Track<L> {
    pub fn new(zero: L) -> Self {
        Self {
            start: zero,
            travel: zero,
            velocity: zero,
            change: Coordinate { position: zero, velocity: zero },
        }
    }

    #[inline(always)]
    pub fn now(&self) -> Coordinate<L> {
        Coordinate { position: self.start + self.travel, velocity: self.velocity }
    }
}

/// One semi-implicit Euler step. Like [`runge_kutta`], it finds and leaves the present state in `dynamics`.
#[inline(always)]
pub(super) fn euler<L: Lanes>(dynamics: &mut Dynamics<L>, tracks: &mut [Track<L>], timestep: L) {
    dynamics.solve();
    dynamics.damp_implicitly(timestep);
    for (index, track) in tracks.iter_mut().enumerate() {
        track.velocity = dynamics.acceleration(index).mul_add(timestep, track.velocity);
        track.travel = track.velocity.mul_add(timestep, track.travel);
        dynamics.coordinates[index] = track.now();
    }
}

#[inline(always)]
pub(super) fn runge_kutta<L: Lanes>(dynamics: &mut Dynamics<L>, tracks: &mut [Track<L>], timestep: L) {
    let zero = timestep.constant(0.0);
    for &(share, next_time) in &STAGES {
        dynamics.solve();
        let share = timestep * zero.constant(share);
        for (index, track) in tracks.iter_mut().enumerate() {
            let (velocity, acceleration) =
                (dynamics.coordinates[index].velocity, dynamics.acceleration(index));
            let change = Coordinate {
                position: velocity.mul_add(share, track.change.position),
                velocity: acceleration.mul_add(share, track.change.velocity),
            };
            dynamics.coordinates[index] = if let Some(time) = next_time {
                let time = timestep * zero.constant(time);
                track.change = change;
                Coordinate {
                    position: track.start + velocity.mul_add(time, track.travel),
                    velocity: acceleration.mul_add(time, track.velocity),
                }
            } else {
                track.change = Coordinate { position: zero, velocity: zero };
                track.travel = track.travel + change.position;
                track.velocity = track.velocity + change.velocity;
                track.now()
            };
        }
    }
}
