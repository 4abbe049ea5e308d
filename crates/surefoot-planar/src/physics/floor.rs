//! Contacts between the floor and the spheres at the capsules' ends.

use surefoot_simd::Lanes;

use super::articulated::Articulated;
use super::bodies::Frame;
use super::constraint::{Review, Rows, Softness};
use super::plane::{Motion, Point, PointMass};
use super::weights::Weights;
use crate::robot::Robot;

/// The edges of MuJoCo's friction pyramid. The two that lean out of the plane act as one row counted twice.
const FORWARD: usize = 0;
const BACKWARD: usize = 1;
const SIDEWAYS: usize = 2;

struct Sphere<L: Lanes> {
    body: usize,
    centre: Point<L>,
    /// The radius plus the margin.
    reach: L,
    friction: L,
    mass: L,
    rows: Rows<L, 3>,
    /// From the body's hinge to the contact point.
    arm: Point<L>,
    /// The bias along each axis, from which each edge's follows.
    bias: Point<L>,
}

pub(super) struct FloorContacts<L: Lanes> {
    spheres: Vec<Sphere<L>>,
    /// Those that touch in some lane.
    touching: Vec<usize>,
    softness: Softness<L>,
    margin: L,
}

impl<L: Lanes> FloorContacts<L> {
    pub fn new(zero: L, robot: &Robot, weights: &Weights) -> Self {
        let mut spheres = Vec::new();
        for (body, capsule) in robot.capsules() {
            let Some(floor) = robot.floor else { break };
            let friction = capsule.friction.max(floor.friction);
            let weight = weights.bodies[body] * 2.0 * friction.powi(2) * (1.0 + friction.powi(2));
            spheres.extend(capsule.ends.map(|end| Sphere {
                body,
                centre: Point::constant(zero, end),
                reach: zero.constant(capsule.radius + robot.contact_margin),
                friction: zero.constant(friction),
                mass: zero.constant(1.0 / weight),
                rows: Rows::new(zero),
                arm: Point { x: zero, z: zero },
                bias: Point { x: zero, z: zero },
            }));
        }
        Self {
            touching: Vec::with_capacity(spheres.len()),
            spheres,
            softness: Softness::new(zero, robot.contact_impedance, robot.timestep),
            margin: zero.constant(robot.contact_margin),
        }
    }

    #[inline(always)]
    pub fn forget(&mut self) {
        for sphere in &mut self.spheres {
            sphere.rows.forget();
        }
    }

    #[inline(always)]
    pub fn detect(&mut self, frames: &[Frame<L>]) {
        self.touching.clear();
        for (index, sphere) in self.spheres.iter_mut().enumerate() {
            let frame = &frames[sphere.body];
            let centre = sphere.centre.turned(frame.direction);
            let height = frame.origin.z + centre.z;
            if sphere.rows.renew(height.below(sphere.reach)) {
                let gap = height - sphere.reach;
                // The contact point lies halfway between the two surfaces.
                sphere.arm =
                    Point { x: centre.x, z: (gap + self.margin).mul_add(gap.constant(0.5), -frame.origin.z) };
                let velocity = frame.velocity.at(sphere.arm);
                (sphere.rows.strength, sphere.bias.z) = self.softness.row(gap, velocity.z, sphere.mass);
                sphere.bias.x = self.softness.damping * velocity.x;
                self.touching.push(index);
            }
        }
    }

    /// Adds the active rows, which together act as a point mass with a force on it.
    #[inline(always)]
    pub fn apply(&self, system: &mut Articulated<L>) {
        for &index in &self.touching {
            let Sphere { body, friction, ref rows, arm, bias, .. } = self.spheres[index];
            let (forward, backward) = (rows.active_strength(FORWARD), rows.active_strength(BACKWARD));
            let mass = PointMass {
                xx: friction * friction * (forward + backward),
                xz: friction * (forward - backward),
                zz: rows.active_strength(SIDEWAYS).mul_add(friction.constant(2.0), forward + backward),
            };
            system.inertias[body].attach(&mass, arm);
            system.loads[body].push(-mass.times(bias), arm);
        }
    }

    #[inline(always)]
    pub fn review(&mut self, accelerations: &[Motion<L>], review: &mut Review<L>) {
        for &index in &self.touching {
            let sphere = &mut self.spheres[index];
            let Point { x, z } = accelerations[sphere.body].at(sphere.arm) + sphere.bias;
            sphere.rows.review(FORWARD, x.mul_add(sphere.friction, z), review);
            sphere.rows.review(BACKWARD, (-x).mul_add(sphere.friction, z), review);
            sphere.rows.review(SIDEWAYS, z, review);
        }
    }
}
