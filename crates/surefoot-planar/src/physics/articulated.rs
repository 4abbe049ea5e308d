//! Solves "inertia × acceleration = load" on the tree in linear time: Featherstone's articulated-body method.
//!
//! A floor contact or a joint limit only adds to one body's inertia and load, so it costs nothing more here.

use surefoot_simd::Lanes;

use super::bodies::{Bodies, Branch};
use super::plane::{Inertia, Load, Motion, Point, PointMass};
use crate::robot::Robot;

/// How a joint gives way when its parent accelerates.
#[derive(Clone, Copy)]
struct Pivot<L> {
    /// The joint's acceleration for each unit of torque, while the parent is held.
    compliance: L,
    /// Minus the joint's acceleration for each unit of the parent's, taken at the parent's hinge.
    linear: Point<L>,
    angular: L,
}

/// The inverse of the root's inertia, as the adjugate matrix and one over the determinant.
struct Mobility<L> {
    linear: PointMass<L>,
    coupling: Point<L>,
    angular: L,
    scale: L,
}

/// To use it: `clear`, add to `inertias` and `loads`, and `solve`.
pub(super) struct Articulated<L> {
    pub inertias: Vec<Inertia<L>>,
    pub loads: Vec<Load<L>>,
    pivots: Vec<Pivot<L>>,
    root: Mobility<L>,
    slide_armature: L,
}

impl<L: Lanes> Articulated<L> {
    pub fn new(zero: L, robot: &Robot) -> Self {
        let (count, point) = (robot.bodies.len(), Point { x: zero, z: zero });
        let linear = PointMass { xx: zero, xz: zero, zz: zero };
        let inertia = Inertia { linear, coupling: point, angular: zero, joint: zero };
        Self {
            inertias: vec![inertia; count],
            loads: vec![Load::none(zero); count],
            pivots: vec![Pivot { compliance: zero, linear: point, angular: zero }; count],
            root: Mobility { linear, coupling: point, angular: zero, scale: zero },
            slide_armature: zero.constant(robot.slide_armature),
        }
    }

    /// Starts from the inertias and loads of the unconstrained bodies.
    #[inline(always)]
    pub fn clear(&mut self, bodies: &Bodies<L>) {
        let own = bodies.links.iter().zip(&bodies.frames);
        for ((inertia, load), (link, frame)) in self.inertias.iter_mut().zip(&mut self.loads).zip(own) {
            *inertia = link.inertia(frame);
            *load = frame.load;
        }
    }

    #[inline(always)]
    pub fn clear_loads(&mut self) {
        self.loads.fill(Load::none(self.slide_armature.constant(0.0)));
    }

    /// Writes each body's acceleration. This uses up `inertias` and `loads`.
    #[inline(always)]
    pub fn solve(&mut self, bodies: &Bodies<L>, accelerations: &mut [Motion<L>]) {
        let (frames, count) = (&bodies.frames[..], bodies.frames.len());
        let (inertias, loads) = (&mut self.inertias[..count], &mut self.loads[..count]);
        let pivots = &mut self.pivots[..count];
        for &Branch { body, parent } in bodies.branches.iter().rev() {
            let offset = frames[body].offset;
            let pivot = Pivot::eliminate(inertias[body], offset, &mut inertias[parent]);
            pivot.pass_on(loads[body], offset, &mut loads[parent]);
            pivots[body] = pivot;
        }
        self.root = Mobility::new(inertias[0], self.slide_armature);
        self.accelerate(bodies, accelerations);
    }

    /// Like [`solve`](Self::solve), for new `loads` on the inertias of the last solve.
    #[inline(always)]
    pub fn solve_again(&mut self, bodies: &Bodies<L>, accelerations: &mut [Motion<L>]) {
        for &Branch { body, parent } in bodies.branches.iter().rev() {
            self.pivots[body].pass_on(self.loads[body], bodies.frames[body].offset, &mut self.loads[parent]);
        }
        self.accelerate(bodies, accelerations);
    }

    /// The pass from the root to the leaves, once each load includes those that the body's children pass on.
    #[inline(always)]
    fn accelerate(&self, bodies: &Bodies<L>, accelerations: &mut [Motion<L>]) {
        let (frames, count) = (&bodies.frames[..], bodies.frames.len());
        let (loads, pivots, accelerations) =
            (&self.loads[..count], &self.pivots[..count], &mut accelerations[..count]);
        accelerations[0] = self.root.times(loads[0]);
        for &Branch { body, parent } in &bodies.branches {
            let (load, pivot, parent) = (&loads[body], &pivots[body], accelerations[parent]);
            let held = (load.torque + load.joint) * pivot.compliance;
            let joint =
                (-pivot.angular).mul_add(parent.angular, (-pivot.linear).dot_add(parent.linear, held));
            accelerations[body] =
                Motion { linear: parent.at(frames[body].offset), angular: parent.angular + joint, joint };
        }
    }
}

impl<L: Lanes> Pivot<L> {
    /// Adds to `parent` what it feels of an `inertia` that turns freely on a hinge at `offset`.
    ///
    /// The wait for each body's division is what limits the speed, so only one operation follows it.
    #[inline(always)]
    fn eliminate(inertia: Inertia<L>, offset: Point<L>, parent: &mut Inertia<L>) -> Self {
        let Inertia { linear, coupling, angular, joint } = inertia;
        let compliance = joint.constant(1.0) / (angular + joint);
        let lever = offset.perpendicular().dot(coupling);
        let slack = joint - lever;
        parent.attach(&linear, offset);
        parent.linear.xx = (-coupling.x * coupling.x).mul_add(compliance, parent.linear.xx);
        parent.linear.xz = (-coupling.x * coupling.z).mul_add(compliance, parent.linear.xz);
        parent.linear.zz = (-coupling.z * coupling.z).mul_add(compliance, parent.linear.zz);
        parent.coupling = (coupling * slack).mul_add(compliance, parent.coupling);
        parent.angular = lever.mul_add(joint + slack, angular * joint).mul_add(compliance, parent.angular);
        Self { compliance, linear: coupling * compliance, angular: (angular + lever) * compliance }
    }

    /// Adds to `parent` the part of `load` that turning this joint does not absorb.
    #[inline(always)]
    fn pass_on(&self, load: Load<L>, offset: Point<L>, parent: &mut Load<L>) {
        let torque = load.torque + load.joint;
        parent.torque = parent.torque + load.torque;
        parent.push(load.force, offset);
        parent.force = (-self.linear).mul_add(torque, parent.force);
        parent.torque = (-self.angular).mul_add(torque, parent.torque);
    }
}

impl<L: Lanes> Mobility<L> {
    #[inline(always)]
    fn new(inertia: Inertia<L>, slide_armature: L) -> Self {
        let (xx, xz, zz) =
            (inertia.linear.xx + slide_armature, inertia.linear.xz, inertia.linear.zz + slide_armature);
        let (Point { x, z }, turning) = (inertia.coupling, inertia.angular + inertia.joint);
        let linear = PointMass {
            xx: zz.mul_add(turning, -z * z),
            xz: (-xz).mul_add(turning, x * z),
            zz: xx.mul_add(turning, -x * x),
        };
        let coupling = Point { x: xz.mul_add(z, -zz * x), z: xz.mul_add(x, -xx * z) };
        let angular = xx.mul_add(zz, -xz * xz);
        let determinant = coupling.dot_add(inertia.coupling, angular * turning);
        Self { linear, coupling, angular, scale: xx.constant(1.0) / determinant }
    }

    #[inline(always)]
    fn times(&self, load: Load<L>) -> Motion<L> {
        let torque = load.torque + load.joint;
        let linear = self.coupling.mul_add(torque, self.linear.times(load.force)) * self.scale;
        let angular = self.coupling.dot_add(load.force, self.angular * torque) * self.scale;
        Motion { linear, angular, joint: angular }
    }
}
