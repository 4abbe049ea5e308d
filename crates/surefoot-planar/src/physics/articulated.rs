//! Solves "inertia × acceleration = load" on the tree in linear time: Featherstone's articulated-body method.
//!
//! A floor contact or a joint limit only adds to one body's inertia and load, so it costs nothing more here.

use super::bodies::Bodies;
use super::lanes::Lanes;
use super::plane::{Inertia, Load, Motion, Point, PointMass};
use crate::robot::Robot;

/// How a joint gives way when its hinge accelerates.
#[derive(Clone, Copy)]
struct Pivot<L> {
    /// The joint's acceleration for each unit of torque, while the parent is held.
    compliance: L,
    /// Minus the joint's acceleration for each unit of the parent's, along the axes and in rotation.
    linear: Point<L>,
    angular: L,
}

/// To use it: `clear`, add to `inertias` and `loads`, `factor`, and `solve` for as many loads as needed.
pub(super) struct Articulated<L> {
    pub inertias: Vec<Inertia<L>>,
    pub loads: Vec<Load<L>>,
    pivots: Vec<Pivot<L>>,
    /// The inverse of the mass that a force on the root's hinge meets.
    mobility: PointMass<L>,
    slide_armature: L,
}

impl<L: Lanes> Articulated<L> {
    pub fn new(zero: L, robot: &Robot) -> Self {
        let (count, point) = (robot.bodies.len(), Point { x: zero, z: zero });
        let mass = PointMass { xx: zero, xz: zero, zz: zero };
        Self {
            inertias: vec![Inertia { linear: mass, coupling: point, angular: zero, joint: zero }; count],
            loads: vec![Load::none(zero); count],
            pivots: vec![Pivot { compliance: zero, linear: point, angular: zero }; count],
            mobility: mass,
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

    /// Eliminates the joints from the leaves to the root. This uses up `inertias`.
    #[inline(always)]
    pub fn factor(&mut self, bodies: &Bodies<L>) {
        let count = bodies.links.len();
        let (inertias, pivots) = (&mut self.inertias[..count], &mut self.pivots[..count]);
        let (frames, one) = (&bodies.frames[..count], self.slide_armature.constant(1.0));
        for index in (0..count).rev() {
            let Inertia { linear, coupling, angular, joint } = inertias[index];
            let compliance = one / (angular + joint);
            let pivot = Pivot { compliance, linear: coupling * compliance, angular: angular * compliance };
            pivots[index] = pivot;
            let felt = PointMass {
                xx: (-coupling.x).mul_add(pivot.linear.x, linear.xx),
                xz: (-coupling.x).mul_add(pivot.linear.z, linear.xz),
                zz: (-coupling.z).mul_add(pivot.linear.z, linear.zz),
            };
            if index == 0 {
                let (xx, zz) = (felt.xx + self.slide_armature, felt.zz + self.slide_armature);
                let scale = one / xx.mul_add(zz, -felt.xz * felt.xz);
                self.mobility = PointMass { xx: zz * scale, xz: -felt.xz * scale, zz: xx * scale };
            } else {
                // Rotation reaches the parent only through the joint's own inertia.
                let (offset, coupling) = (frames[index].offset, pivot.linear * joint);
                let parent = &mut inertias[bodies.links[index].parent];
                let angular = pivot.angular.mul_add(joint, parent.angular);
                parent.angular = (offset + offset).perpendicular().dot_add(coupling, angular);
                parent.coupling = parent.coupling + coupling;
                parent.attach(&felt, offset);
            }
        }
    }

    /// Writes each body's acceleration. This uses up `loads`.
    #[inline(always)]
    pub fn solve(&mut self, bodies: &Bodies<L>, accelerations: &mut [Motion<L>]) {
        let (links, count) = (&bodies.links[..], bodies.links.len());
        let (loads, pivots, frames) =
            (&mut self.loads[..count], &self.pivots[..count], &bodies.frames[..count]);
        let accelerations = &mut accelerations[..count];
        for index in (1..count).rev() {
            let (load, pivot) = (loads[index], &pivots[index]);
            let torque = load.torque + load.joint;
            let parent = &mut loads[links[index].parent];
            parent.torque = parent.torque + (-pivot.angular).mul_add(torque, load.torque);
            parent.push((-pivot.linear).mul_add(torque, load.force), frames[index].offset);
        }
        let (root, torque) = (&pivots[0], loads[0].torque + loads[0].joint);
        let linear = self.mobility.times((-root.linear).mul_add(torque, loads[0].force));
        let angular = (-root.linear).dot_add(linear, torque * root.compliance);
        accelerations[0] = Motion { linear, angular, joint: angular };
        for index in 1..count {
            let (load, pivot, parent) = (&loads[index], &pivots[index], accelerations[links[index].parent]);
            let linear = parent.at(frames[index].offset);
            let held = (load.torque + load.joint) * pivot.compliance;
            let joint = (-pivot.linear).dot_add(linear, (-pivot.angular).mul_add(parent.angular, held));
            accelerations[index] = Motion { linear, angular: parent.angular + joint, joint };
        }
    }
}
