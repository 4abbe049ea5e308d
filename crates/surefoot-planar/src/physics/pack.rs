//! Moves environments into lanes, steps them, and moves them back.

use surefoot_simd::Lanes;

use super::dynamics::Dynamics;
use super::integrator::{Track, euler, runge_kutta};
use super::weights::Weights;
use crate::robot::{Integrator, Robot, SLIDES};

/// One robot's physics, for one instruction set and number type.
pub(crate) trait Physics: Send {
    /// Takes `steps` integrator steps in the rows `envs` of `states`. `actions` has a row for each of `envs`.
    fn advance(&mut self, envs: &[usize], states: &mut [f64], actions: &[f32], steps: usize);

    /// The number of environments that step at once.
    fn lanes(&self) -> usize;
}

pub(super) struct Pack<L: Lanes> {
    dynamics: Dynamics<L>,
    tracks: Vec<Track<L>>,
    /// For each coordinate, −1 if the robot counts it clockwise, or else 1.
    signs: Vec<L>,
    /// The body and the counter-clockwise gear of each motor.
    motors: Vec<(usize, L)>,
    integrator: Integrator,
    timestep: L,
}

impl<L: Lanes> Pack<L> {
    pub fn new(zero: L, robot: &Robot, weights: &Weights) -> Self {
        let (mut signs, mut motors) = (vec![zero.constant(1.0); SLIDES], Vec::new());
        for (index, body) in robot.bodies.iter().enumerate() {
            let sign = if body.joint.clockwise { -1.0 } else { 1.0 };
            signs.push(zero.constant(sign));
            motors.extend(body.joint.gear.map(|gear| (index, zero.constant(sign * gear))));
        }
        Self {
            dynamics: Dynamics::new(zero, robot, weights),
            tracks: vec![Track::new(zero); robot.coordinates()],
            signs,
            motors,
            integrator: robot.integrator,
            timestep: zero.constant(robot.timestep),
        }
    }

    #[inline(always)]
    fn load(&mut self, envs: &[usize], states: &[f64], actions: &[f32]) {
        let (count, motors, links) = (self.tracks.len(), self.motors.len(), &mut self.dynamics.bodies.links);
        for lane in 0..L::WIDTH {
            // Spare lanes repeat the last environment, so they bring no contacts or solver rounds of their own.
            let row = lane.min(envs.len() - 1);
            let (positions, velocities) = states[envs[row] * 2 * count..][..2 * count].split_at(count);
            for ((track, &position), &velocity) in self.tracks.iter_mut().zip(positions).zip(velocities) {
                track.start.set_lane(lane, position);
                track.velocity.set_lane(lane, velocity);
            }
            for (&(body, _), &action) in self.motors.iter().zip(&actions[row * motors..][..motors]) {
                links[body].motor.set_lane(lane, action.clamp(-1.0, 1.0).into());
            }
        }
        for &(body, gear) in &self.motors {
            links[body].motor = links[body].motor * gear;
        }
        for ((track, &sign), coordinate) in
            self.tracks.iter_mut().zip(&self.signs).zip(&mut self.dynamics.coordinates)
        {
            (track.start, track.velocity) = (track.start * sign, track.velocity * sign);
            track.travel = sign.constant(0.0);
            *coordinate = track.now();
        }
        self.dynamics.forget();
    }

    #[inline(always)]
    fn store(&mut self, envs: &[usize], states: &mut [f64]) {
        for (track, &sign) in self.tracks.iter_mut().zip(&self.signs) {
            // Adding zero turns −0 into +0: the sign of a zero is the one trace that a neighbour can leave.
            let zero = sign.constant(0.0);
            (track.travel, track.velocity) =
                (track.travel.mul_add(sign, zero), track.velocity.mul_add(sign, zero));
        }
        let count = self.tracks.len();
        for (lane, &env) in envs.iter().enumerate().take(L::WIDTH) {
            let (positions, velocities) = states[env * 2 * count..][..2 * count].split_at_mut(count);
            for ((track, position), velocity) in self.tracks.iter().zip(positions).zip(velocities) {
                *position += track.travel.lane(lane);
                *velocity = track.velocity.lane(lane);
            }
        }
    }
}

impl<L: Lanes> Physics for Pack<L> {
    fn advance(&mut self, envs: &[usize], states: &mut [f64], actions: &[f32], steps: usize) {
        self.timestep.vectorize(
            #[inline(always)]
            || {
                for (pack, envs) in envs.chunks(L::WIDTH).enumerate() {
                    self.load(envs, states, &actions[pack * L::WIDTH * self.motors.len()..]);
                    for _ in 0..steps {
                        match self.integrator {
                            Integrator::Euler => euler(&mut self.dynamics, &mut self.tracks, self.timestep),
                            Integrator::RungeKutta => {
                                runge_kutta(&mut self.dynamics, &mut self.tracks, self.timestep)
                            }
                        }
                    }
                    self.store(envs, states);
                }
            },
        );
    }

    fn lanes(&self) -> usize {
        L::WIDTH
    }
}
