//! Vectors, motions, loads and inertias in the plane.

use std::ops::{Add, Mul, Neg, Sub};

use surefoot_simd::Lanes;

#[derive(Clone, Copy)]
pub(super) struct Point<L> {
    pub x: L,
    pub z: L,
}

impl<L: Lanes> Point<L> {
    #[inline(always)]
    pub fn constant(zero: L, [x, z]: [f64; 2]) -> Self {
        Self { x: zero.constant(x), z: zero.constant(z) }
    }

    /// `self` · `factor` + `term`.
    #[inline(always)]
    pub fn mul_add(self, factor: L, term: Self) -> Self {
        Self { x: self.x.mul_add(factor, term.x), z: self.z.mul_add(factor, term.z) }
    }

    #[inline(always)]
    pub fn dot(self, other: Self) -> L {
        self.x.mul_add(other.x, self.z * other.z)
    }

    /// `self` · `other` + `term`.
    #[inline(always)]
    pub fn dot_add(self, other: Self, term: L) -> L {
        self.x.mul_add(other.x, self.z.mul_add(other.z, term))
    }

    /// A quarter turn on: the velocity of this point when it circles the origin at 1 rad/s.
    #[inline(always)]
    pub fn perpendicular(self) -> Self {
        Self { x: -self.z, z: self.x }
    }

    /// Turned by the angle whose unit vector is `direction`.
    #[inline(always)]
    pub fn turned(self, direction: Self) -> Self {
        direction.mul_add(self.x, direction.perpendicular() * self.z)
    }
}

macro_rules! componentwise {
    ($($operator:ident::$method:ident),*) => {$(
        impl<L: Lanes> $operator for Point<L> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self { x: self.x.$method(other.x), z: self.z.$method(other.z) }
            }
        }
    )*};
}

componentwise!(Add::add, Sub::sub);

impl<L: Lanes> Mul<L> for Point<L> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, factor: L) -> Self {
        Self { x: self.x * factor, z: self.z * factor }
    }
}

impl<L: Lanes> Neg for Point<L> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self { x: -self.x, z: -self.z }
    }
}

/// A body's velocity, or the part of its acceleration that is linear in the coordinates' accelerations.
#[derive(Clone, Copy)]
pub(super) struct Motion<L> {
    pub linear: Point<L>,
    pub angular: L,
    /// The angular motion relative to the parent.
    pub joint: L,
}

impl<L: Lanes> Motion<L> {
    #[inline(always)]
    pub fn none(zero: L) -> Self {
        Self { linear: Point { x: zero, z: zero }, angular: zero, joint: zero }
    }

    /// The motion of the body's point at `arm` from its hinge.
    #[inline(always)]
    pub fn at(&self, arm: Point<L>) -> Point<L> {
        arm.perpendicular().mul_add(self.angular, self.linear)
    }

    #[inline(always)]
    pub fn add_scaled(&mut self, other: &Self, factor: L) {
        self.linear = other.linear.mul_add(factor, self.linear);
        self.angular = other.angular.mul_add(factor, self.angular);
        self.joint = other.joint.mul_add(factor, self.joint);
    }
}

/// What pushes on a body.
#[derive(Clone, Copy)]
pub(super) struct Load<L> {
    pub force: Point<L>,
    pub torque: L,
    /// The torque in the joint, whose reaction acts on the parent.
    pub joint: L,
}

impl<L: Lanes> Load<L> {
    #[inline(always)]
    pub fn none(zero: L) -> Self {
        Self { force: Point { x: zero, z: zero }, torque: zero, joint: zero }
    }

    #[inline(always)]
    pub fn push(&mut self, force: Point<L>, arm: Point<L>) {
        self.force = self.force + force;
        self.torque = arm.perpendicular().dot_add(force, self.torque);
    }
}

/// A mass that depends on the direction of the push: a symmetric 2×2 matrix.
#[derive(Clone, Copy)]
pub(super) struct PointMass<L> {
    pub xx: L,
    pub xz: L,
    pub zz: L,
}

impl<L: Lanes> PointMass<L> {
    #[inline(always)]
    pub fn times(&self, vector: Point<L>) -> Point<L> {
        Point { x: self.xx, z: self.xz }.mul_add(vector.x, Point { x: self.xz, z: self.zz } * vector.z)
    }
}

/// The symmetric matrix that takes a body's acceleration to the load that causes it.
#[derive(Clone, Copy)]
pub(super) struct Inertia<L> {
    pub linear: PointMass<L>,
    /// The force for each unit of angular acceleration.
    pub coupling: Point<L>,
    pub angular: L,
    /// The inertia of the joint's own motion.
    pub joint: L,
}

impl<L: Lanes> Inertia<L> {
    /// Fixes `mass` to the body at `arm` from its hinge.
    #[inline(always)]
    pub fn attach(&mut self, mass: &PointMass<L>, arm: Point<L>) {
        let coupling = mass.times(arm.perpendicular());
        let PointMass { xx, xz, zz } = self.linear;
        self.linear = PointMass { xx: xx + mass.xx, xz: xz + mass.xz, zz: zz + mass.zz };
        self.coupling = self.coupling + coupling;
        self.angular = arm.perpendicular().dot_add(coupling, self.angular);
    }
}

/// The unit vector (cos, sin) of `angle`.
#[inline(always)]
pub(super) fn direction<L: Lanes>(angle: L) -> Point<L> {
    let (sin, cos) = surefoot_simd::sin_cos(angle);
    Point { x: cos, z: sin }
}
