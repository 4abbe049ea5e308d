//! Frictionless contacts between two of the robot's own capsules.
//!
//! Such a row joins two bodies, so it does not fit the tree. It is added to the tree's solution afterwards,
//! by the Sherman-Morrison formula.

use surefoot_simd::Lanes;

use super::articulated::Articulated;
use super::bodies::{Bodies, Frame};
use super::constraint::{Review, Rows, Softness};
use super::plane::{Motion, Point};
use super::weights::Weights;
use crate::robot::{Capsule, Robot};

/// Axes closer than this cross, and then no direction in the plane parts them.
const CROSSING_DISTANCE: f64 = 1e-6;

struct Segment<L> {
    body: usize,
    centre: Point<L>,
    axis: Point<L>,
    half_length: L,
    /// From the body's hinge to the point nearest the other segment.
    arm: Point<L>,
}

struct Pair<L: Lanes> {
    segments: [Segment<L>; 2],
    /// Both radii plus the margin.
    reach: L,
    /// The squared distance between the centres beyond which the capsules cannot touch.
    range_squared: L,
    mass: L,
    rows: Rows<L, 1>,
    /// From the first capsule towards the second.
    normal: Point<L>,
    bias: L,
    /// The bodies' accelerations under a unit force in this contact, with the pairs before it in place.
    response: Vec<Motion<L>>,
    /// The force that this contact answers each unit of residual with.
    gain: L,
}

pub(super) struct SelfContacts<L: Lanes> {
    pairs: Vec<Pair<L>>,
    /// Those that touch in some lane.
    touching: Vec<usize>,
    softness: Softness<L>,
}

impl<L: Lanes> SelfContacts<L> {
    pub fn new(zero: L, robot: &Robot, weights: &Weights) -> Self {
        let mut pairs = Vec::new();
        for first in robot.capsules().filter(|_| robot.self_collision) {
            let apart =
                |&(body, _): &(usize, _)| body > first.0 && robot.bodies[body].parent != Some(first.0);
            pairs.extend(
                robot.capsules().filter(apart).map(|second| Pair::new(zero, robot, weights, [first, second])),
            );
        }
        let softness = Softness::new(zero, robot.contact_impedance, robot.timestep);
        Self { touching: Vec::with_capacity(pairs.len()), pairs, softness }
    }

    #[inline(always)]
    pub fn forget(&mut self) {
        for pair in &mut self.pairs {
            pair.rows.forget();
        }
    }

    #[inline(always)]
    pub fn detect(&mut self, frames: &[Frame<L>]) {
        self.touching.clear();
        for (index, pair) in self.pairs.iter_mut().enumerate() {
            if pair.detect(frames, &self.softness) {
                self.touching.push(index);
            }
        }
    }

    /// Adds the active rows to `accelerations`, which `system` has solved for without them.
    #[inline(always)]
    pub fn correct(
        &mut self,
        bodies: &Bodies<L>,
        system: &mut Articulated<L>,
        accelerations: &mut [Motion<L>],
    ) {
        for (done, &index) in self.touching.iter().enumerate() {
            let (earlier, later) = self.pairs.split_at_mut(index);
            let pair = &mut later[0];
            let [first, second] = &pair.segments;
            system.clear_loads();
            system.loads[first.body].push(-pair.normal, first.arm);
            system.loads[second.body].push(pair.normal, second.arm);
            system.solve_again(bodies, &mut pair.response);
            for &other in &self.touching[..done] {
                let residual = earlier[other].parting(&pair.response);
                earlier[other].push_back(residual, &mut pair.response);
            }
            let strength = pair.rows.active_strength(0);
            pair.gain = strength / strength.mul_add(pair.parting(&pair.response), strength.constant(1.0));
            pair.push_back(pair.parting(accelerations) + pair.bias, accelerations);
        }
    }

    #[inline(always)]
    pub fn review(&mut self, accelerations: &[Motion<L>], review: &mut Review<L>) {
        for &index in &self.touching {
            let pair = &mut self.pairs[index];
            pair.rows.review(0, pair.parting(accelerations) + pair.bias, review);
        }
    }
}

impl<L: Lanes> Pair<L> {
    fn new(zero: L, robot: &Robot, weights: &Weights, capsules: [(usize, &Capsule); 2]) -> Self {
        let [(first_body, first), (second_body, second)] = capsules;
        let reach = first.radius + second.radius + robot.contact_margin;
        let origin = Point { x: zero, z: zero };
        Self {
            segments: capsules.map(|(body, capsule)| Segment {
                body,
                centre: Point::constant(zero, capsule.centre()),
                axis: Point::constant(zero, capsule.axis().0),
                half_length: zero.constant(capsule.axis().1 / 2.0),
                arm: origin,
            }),
            reach: zero.constant(reach),
            range_squared: zero.constant((reach + first.axis().1.midpoint(second.axis().1)).powi(2)),
            mass: zero.constant(1.0 / (weights.bodies[first_body] + weights.bodies[second_body])),
            rows: Rows::new(zero),
            normal: origin,
            bias: zero,
            response: vec![Motion::none(zero); robot.bodies.len()],
            gain: zero,
        }
    }

    /// Sets up the row, and tells whether any lane has it.
    #[inline(always)]
    fn detect(&mut self, frames: &[Frame<L>], softness: &Softness<L>) -> bool {
        let [a, b] = &mut self.segments;
        let (frame_a, frame_b) = (&frames[a.body], &frames[b.body]);
        let (centre_a, centre_b) = (a.centre.turned(frame_a.direction), b.centre.turned(frame_b.direction));
        let between = (frame_b.origin + centre_b) - (frame_a.origin + centre_a);
        let near = between.dot(between).below(self.range_squared);
        if !L::any(near) {
            return self.rows.renew(near);
        }

        // Clamp the lines' crossing to one segment, then move to the nearest point on each in turn.
        let (axis_a, axis_b) = (a.axis.turned(frame_a.direction), b.axis.turned(frame_b.direction));
        let (cos, sin) = (axis_a.dot(axis_b), axis_b.perpendicular().dot(axis_a));
        let crossing = axis_b.perpendicular().dot(between) * sin / (sin * sin).max(sin.constant(1e-15));
        let along_b = b.clamp(a.clamp(crossing).mul_add(cos, -axis_b.dot(between)));
        let along_a = a.clamp(along_b.mul_add(cos, axis_a.dot(between)));
        let across = axis_b.mul_add(along_b, axis_a.mul_add(-along_a, between));
        let (distance, least) = (across.dot(across).sqrt(), sin.constant(CROSSING_DISTANCE));
        if !self.rows.renew(near & distance.below(self.reach) & least.below(distance)) {
            return false;
        }

        (a.arm, b.arm) = (axis_a.mul_add(along_a, centre_a), axis_b.mul_add(along_b, centre_b));
        self.normal = across * (sin.constant(1.0) / distance.max(least));
        let speed = self.normal.dot(frame_b.velocity.at(b.arm) - frame_a.velocity.at(a.arm));
        (self.rows.strength, self.bias) = softness.row(distance - self.reach, speed, self.mass);
        true
    }

    /// How fast `motions` part the two capsules.
    #[inline(always)]
    fn parting(&self, motions: &[Motion<L>]) -> L {
        let [first, second] = &self.segments;
        self.normal.dot(motions[second.body].at(second.arm) - motions[first.body].at(first.arm))
    }

    /// Adds to `motions` the effect of this contact's answer to `residual`.
    #[inline(always)]
    fn push_back(&self, residual: L, motions: &mut [Motion<L>]) {
        let force = -self.gain * residual;
        for (motion, response) in motions.iter_mut().zip(&self.response) {
            motion.add_scaled(response, force);
        }
    }
}

impl<L: Lanes> Segment<L> {
    #[inline(always)]
    fn clamp(&self, along: L) -> L {
        along.max(-self.half_length).min(self.half_length)
    }
}
