//! Where the bodies are, how they move, and the forces on them apart from constraints.

use std::iter::successors;

use surefoot_simd::Lanes;

use super::plane::{Inertia, Load, Motion, Point, PointMass, direction};
use crate::mass::Mass;
use crate::robot::{Robot, SLIDES};

/// One coordinate at the moment that is being solved.
#[derive(Clone, Copy)]
pub(super) struct Coordinate<L> {
    pub position: L,
    pub velocity: L,
}

/// A body other than the root, and the body that it hangs on.
#[derive(Clone, Copy)]
pub(super) struct Branch {
    pub body: usize,
    pub parent: usize,
}

/// A body's constants, and its motor's torque.
pub(super) struct Link<L> {
    pub motor: L,
    pub damping: L,
    stiffness: L,
    armature: L,
    hinge: Point<L>,
    centre: Point<L>,
    mass: L,
    inertia: L,
}

/// A body at one moment.
#[derive(Clone, Copy)]
pub(super) struct Frame<L> {
    angle: L,
    /// The unit vector of the body's angle.
    pub direction: Point<L>,
    /// From the parent's hinge to this one.
    pub offset: Point<L>,
    /// The hinge, with x measured from the root's hinge and z from the floor.
    pub origin: Point<L>,
    pub velocity: Motion<L>,
    /// Gravity, less the hinge's centripetal acceleration.
    field: Point<L>,
    /// From the hinge to the centre of mass.
    pub centre: Point<L>,
    /// Gravity, inertial forces, drag, and the joint's motor, spring and damper.
    pub load: Load<L>,
}

struct Drag<L> {
    axis: Point<L>,
    /// As [`Mass::drag`] gives them.
    coefficients: [[L; 2]; 3],
}

pub(super) struct Bodies<L> {
    /// Sorted by depth. The limbs then take turns, and the CPU works on one while it waits for another.
    pub branches: Vec<Branch>,
    pub links: Vec<Link<L>>,
    pub frames: Vec<Frame<L>>,
    /// Empty if there is no fluid.
    drags: Vec<Drag<L>>,
    gravity: Point<L>,
    /// The root's height when its z coordinate is zero.
    base_height: L,
}

impl<L: Lanes> Bodies<L> {
    pub fn new(zero: L, robot: &Robot) -> Self {
        let masses = Mass::of_bodies(robot);
        let links = robot.bodies.iter().zip(&masses).map(|(body, mass)| Link {
            motor: zero,
            damping: zero.constant(body.joint.damping),
            stiffness: zero.constant(body.joint.stiffness),
            armature: zero.constant(body.joint.armature),
            hinge: Point::constant(zero, body.hinge),
            centre: Point::constant(zero, mass.centre),
            mass: zero.constant(mass.total),
            inertia: zero.constant(mass.inertia_at_hinge()),
        });
        let drags = masses.iter().filter_map(|mass| {
            let coefficients = mass.drag(robot.fluid?).map(|pair| pair.map(|value| zero.constant(value)));
            Some(Drag { axis: Point::constant(zero, mass.axis), coefficients })
        });
        let origin = Point { x: zero, z: zero };
        let frame = Frame {
            angle: zero,
            direction: origin,
            offset: origin,
            origin,
            velocity: Motion::none(zero),
            field: origin,
            centre: origin,
            load: Load::none(zero),
        };
        let parents = robot.bodies.iter().map(|body| body.parent).enumerate();
        let mut branches: Vec<_> =
            parents.filter_map(|(body, parent)| Some(Branch { body, parent: parent? })).collect();
        branches
            .sort_by_key(|branch| successors(Some(branch.body), |&body| robot.bodies[body].parent).count());
        Self {
            branches,
            links: links.collect(),
            frames: vec![frame; masses.len()],
            drags: drags.collect(),
            gravity: Point::constant(zero, [0.0, -robot.gravity]),
            base_height: zero.constant(robot.bodies[0].hinge[1] - robot.rest_z),
        }
    }

    /// Computes every frame.
    #[inline(always)]
    pub fn place(&mut self, coordinates: &[Coordinate<L>]) {
        let (slides, joints) = coordinates.split_at(SLIDES);
        let (links, frames) = (&self.links[..joints.len()], &mut self.frames[..joints.len()]);
        // The angles go first, so that no body's sine and cosine wait for another's.
        frames[0].angle = joints[0].position;
        for &Branch { body, parent } in &self.branches {
            frames[body].angle = frames[parent].angle + joints[body].position;
        }
        for frame in &mut *frames {
            frame.direction = direction(frame.angle);
        }
        let (root, spin) = (&mut frames[0], joints[0].velocity);
        root.origin.z = slides[1].position + self.base_height;
        let linear = Point { x: slides[0].velocity, z: slides[1].velocity };
        root.velocity = Motion { linear, angular: spin, joint: spin };
        links[0].weigh(root, joints[0], self.gravity);
        for &Branch { body, parent } in &self.branches {
            let Frame { direction, origin, velocity, field, .. } = frames[parent];
            let (frame, joint) = (&mut frames[body], joints[body].velocity);
            let offset = links[body].hinge.turned(direction);
            (frame.offset, frame.origin) = (offset, origin + offset);
            frame.velocity = Motion { linear: velocity.at(offset), angular: velocity.angular + joint, joint };
            links[body].weigh(
                frame,
                joints[body],
                offset.mul_add(velocity.angular * velocity.angular, field),
            );
        }
        for (drag, frame) in self.drags.iter().zip(frames) {
            drag.apply(frame);
        }
    }
}

impl<L: Lanes> Link<L> {
    /// Completes a frame whose place and velocity are known.
    #[inline(always)]
    fn weigh(&self, frame: &mut Frame<L>, joint: Coordinate<L>, field: Point<L>) {
        let (centre, spin) = (self.centre.turned(frame.direction), frame.velocity.angular);
        let driven = (-self.stiffness).mul_add(joint.position, self.motor);
        (frame.field, frame.centre) = (field, centre);
        frame.load = Load {
            force: centre.mul_add(spin * spin, field) * self.mass,
            torque: centre.perpendicular().dot(field) * self.mass,
            joint: (-self.damping).mul_add(joint.velocity, driven),
        };
    }

    /// The inertia of this body alone.
    #[inline(always)]
    pub fn inertia(&self, frame: &Frame<L>) -> Inertia<L> {
        Inertia {
            linear: PointMass { xx: self.mass, xz: self.mass.constant(0.0), zz: self.mass },
            coupling: frame.centre.perpendicular() * self.mass,
            angular: self.inertia,
            joint: self.armature,
        }
    }
}

impl<L: Lanes> Drag<L> {
    #[inline(always)]
    fn apply(&self, frame: &mut Frame<L>) {
        let axis = self.axis.turned(frame.direction);
        let velocity = frame.velocity.at(frame.centre);
        let along = self.resist(0, velocity.dot(axis));
        let across = self.resist(1, velocity.dot(axis.perpendicular()));
        frame.load.push(Point { x: along, z: across }.turned(axis), frame.centre);
        frame.load.torque = frame.load.torque + self.resist(2, frame.velocity.angular);
    }

    #[inline(always)]
    fn resist(&self, kind: usize, speed: L) -> L {
        let [linear, quadratic] = self.coefficients[kind];
        -quadratic.mul_add(speed.abs(), linear) * speed
    }
}
