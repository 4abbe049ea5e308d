//! The ends of the joints' ranges.

use surefoot_simd::Lanes;

use super::articulated::Articulated;
use super::bodies::Coordinate;
use super::constraint::{Review, Rows, Softness};
use super::plane::Motion;
use super::weights::Weights;
use crate::robot::{Robot, SLIDES};

/// One row serves both ends of a range, as a joint can be beyond only one.
struct Limit<L: Lanes> {
    body: usize,
    range: [L; 2],
    mass: L,
    rows: Rows<L, 1>,
    /// The direction back into the range: 1 or −1.
    inward: L,
    bias: L,
}

pub(super) struct Limits<L: Lanes> {
    all: Vec<Limit<L>>,
    /// Those that some lane is beyond.
    reached: Vec<usize>,
    softness: Softness<L>,
}

impl<L: Lanes> Limits<L> {
    pub fn new(zero: L, robot: &Robot, weights: &Weights) -> Self {
        let mut all = Vec::new();
        for (body, joint) in robot.bodies.iter().map(|body| body.joint).enumerate() {
            let Some([least, greatest]) = joint.range else { continue };
            let range = if joint.clockwise { [-greatest, -least] } else { [least, greatest] };
            all.push(Limit {
                body,
                range: range.map(|end| zero.constant(end)),
                mass: zero.constant(1.0 / weights.joints[body]),
                rows: Rows::new(zero),
                inward: zero,
                bias: zero,
            });
        }
        let softness = Softness::new(zero, robot.limit_impedance, robot.timestep);
        Self { reached: Vec::with_capacity(all.len()), all, softness }
    }

    #[inline(always)]
    pub fn forget(&mut self) {
        for limit in &mut self.all {
            limit.rows.forget();
        }
    }

    #[inline(always)]
    pub fn detect(&mut self, coordinates: &[Coordinate<L>]) {
        self.reached.clear();
        for (index, limit) in self.all.iter_mut().enumerate() {
            let Coordinate { position, velocity } = coordinates[SLIDES + limit.body];
            let (above_least, below_greatest) = (position - limit.range[0], limit.range[1] - position);
            let gap = above_least.min(below_greatest);
            if limit.rows.renew(gap.below(gap.constant(0.0))) {
                limit.inward =
                    L::select(above_least.below(below_greatest), gap.constant(1.0), gap.constant(-1.0));
                (limit.rows.strength, limit.bias) =
                    self.softness.row(gap, limit.inward * velocity, limit.mass);
                self.reached.push(index);
            }
        }
    }

    #[inline(always)]
    pub fn apply(&self, system: &mut Articulated<L>) {
        for &index in &self.reached {
            let limit = &self.all[index];
            let strength = limit.rows.active_strength(0);
            let (inertia, load) = (&mut system.inertias[limit.body], &mut system.loads[limit.body]);
            inertia.joint = inertia.joint + strength;
            load.joint = (-strength).mul_add(limit.inward * limit.bias, load.joint);
        }
    }

    #[inline(always)]
    pub fn review(&mut self, accelerations: &[Motion<L>], review: &mut Review<L>) {
        for &index in &self.reached {
            let limit = &mut self.all[index];
            limit.rows.review(0, limit.inward.mul_add(accelerations[limit.body].joint, limit.bias), review);
        }
    }
}
