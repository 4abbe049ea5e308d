//! Where the bodies are, how they move, and the forces on them apart from constraints.

use super::lanes::Lanes;
use super::plane::{Inertia, Load, Motion, Point, PointMass};
use super::trig::direction;
use crate::mass::Mass;
use crate::robot::{Robot, SLIDES};

/// One coordinate at the moment that is being solved.
#[derive(Clone, Copy)]
pub(super) struct Coordinate<L> {
    pub position: L,
    pub velocity: L,
}

/// A body's constants, and its motor's torque.
pub(super) struct Link<L> {
    /// The root counts as its own parent.
    pub parent: usize,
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
            parent: body.parent.unwrap_or(0),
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
        Self {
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
        let zero = self.base_height.constant(0.0);
        for (index, (link, joint)) in links.iter().zip(joints).enumerate() {
            let (angle, spin, offset, origin, linear, field);
            if index == 0 {
                (angle, spin, offset) = (joint.position, joint.velocity, Point { x: zero, z: zero });
                origin = Point { x: zero, z: slides[1].position + self.base_height };
                linear = Point { x: slides[0].velocity, z: slides[1].velocity };
                field = self.gravity;
            } else {
                let parent = &frames[link.parent];
                let parent_spin = parent.velocity.angular;
                (angle, spin) = (parent.angle + joint.position, parent_spin + joint.velocity);
                offset = link.hinge.turned(parent.direction);
                origin = parent.origin + offset;
                linear = parent.velocity.at(offset);
                field = offset.mul_add(parent_spin * parent_spin, parent.field);
            }
            let direction = direction(angle);
            let centre = link.centre.turned(direction);
            let force = centre.mul_add(spin * spin, field) * link.mass;
            let driven = (-link.stiffness).mul_add(joint.position, link.motor);
            let load = Load {
                force,
                torque: centre.perpendicular().dot(field) * link.mass,
                joint: (-link.damping).mul_add(joint.velocity, driven),
            };
            let velocity = Motion { linear, angular: spin, joint: joint.velocity };
            frames[index] = Frame { angle, direction, offset, origin, velocity, field, centre, load };
        }
        for (drag, frame) in self.drags.iter().zip(frames) {
            drag.apply(frame);
        }
    }
}

impl<L: Lanes> Link<L> {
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
