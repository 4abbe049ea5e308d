//! The accelerations at one moment, with all constraints.

use surefoot_simd::Lanes;

use super::articulated::Articulated;
use super::bodies::{Bodies, Coordinate};
use super::constraint::Review;
use super::floor::FloorContacts;
use super::limit::Limits;
use super::pair::SelfContacts;
use super::plane::{Load, Motion};
use super::weights::Weights;
use crate::robot::{Robot, SLIDES};

/// Flipping all wrong rows at once is fast but can cycle, so after this many rounds each lane flips one.
const BOLD_ROUNDS: usize = 8;
/// A lane that rounding keeps from settling goes on with its last guess.
const MAX_ROUNDS: usize = 40;

pub(super) struct Dynamics<L: Lanes> {
    pub bodies: Bodies<L>,
    /// The state to solve at.
    pub coordinates: Vec<Coordinate<L>>,
    system: Articulated<L>,
    limits: Limits<L>,
    floor: FloorContacts<L>,
    pairs: SelfContacts<L>,
    accelerations: Vec<Motion<L>>,
    damping_effect: Vec<Motion<L>>,
    zero: L,
}

impl<L: Lanes> Dynamics<L> {
    pub fn new(zero: L, robot: &Robot, weights: &Weights) -> Self {
        let motions = vec![Motion::none(zero); robot.bodies.len()];
        Self {
            bodies: Bodies::new(zero, robot),
            coordinates: vec![Coordinate { position: zero, velocity: zero }; robot.coordinates()],
            system: Articulated::new(zero, robot),
            limits: Limits::new(zero, robot, weights),
            floor: FloorContacts::new(zero, robot, weights),
            pairs: SelfContacts::new(zero, robot, weights),
            accelerations: motions.clone(),
            damping_effect: motions,
            zero,
        }
    }

    /// Drops the guess of the active rows that one solve hands to the next.
    #[inline(always)]
    pub fn forget(&mut self) {
        self.limits.forget();
        self.floor.forget();
        self.pairs.forget();
    }

    /// Solves with a guess of the active rows, and mends the guess until the solution bears it out.
    #[inline(always)]
    pub fn solve(&mut self) {
        self.bodies.place(&self.coordinates);
        self.limits.detect(&self.coordinates);
        self.floor.detect(&self.bodies.frames);
        self.pairs.detect(&self.bodies.frames);
        for round in 0..MAX_ROUNDS {
            self.system.clear(&self.bodies);
            self.limits.apply(&mut self.system);
            self.floor.apply(&mut self.system);
            self.system.solve(&self.bodies, &mut self.accelerations);
            self.pairs.correct(&self.bodies, &mut self.system, &mut self.accelerations);

            let mut review = Review { one_flip_only: round >= BOLD_ROUNDS, flipped: self.zero.mask(false) };
            self.limits.review(&self.accelerations, &mut review);
            self.floor.review(&self.accelerations, &mut review);
            self.pairs.review(&self.accelerations, &mut review);
            if !L::any(review.flipped) {
                break;
            }
        }
    }

    /// Turns the solution a into (M + hB)⁻¹Ma = a − (M + hB)⁻¹hBa, for the dampings B and the timestep h.
    #[inline(always)]
    pub fn damp_implicitly(&mut self, timestep: L) {
        let own = self.bodies.links.iter().zip(&self.bodies.frames).zip(&self.accelerations);
        let system = self.system.inertias.iter_mut().zip(&mut self.system.loads);
        for ((inertia, load), ((link, frame), acceleration)) in system.zip(own) {
            let added = link.damping * timestep;
            (*inertia, *load) = (link.inertia(frame), Load::none(timestep.constant(0.0)));
            (inertia.joint, load.joint) = (inertia.joint + added, added * acceleration.joint);
        }
        self.system.solve(&self.bodies, &mut self.damping_effect);
        for (acceleration, effect) in self.accelerations.iter_mut().zip(&self.damping_effect) {
            acceleration.add_scaled(effect, timestep.constant(-1.0));
        }
    }

    /// One coordinate's acceleration in the last solution.
    #[inline(always)]
    pub fn acceleration(&self, coordinate: usize) -> L {
        match coordinate {
            0 => self.accelerations[0].linear.x,
            1 => self.accelerations[0].linear.z,
            _ => self.accelerations[coordinate - SLIDES].joint,
        }
    }
}
