//! What contacts and limits share: MuJoCo's soft rows, and the search for those that push.
//!
//! The acceleration a minimises aᵀMa/2 − fᵀa + Σ D·min(0, Ja + bias)²/2, summed over rows, where the bias is
//! minus MuJoCo's reference acceleration. Ja + bias is the row's residual, and a row is active while that is
//! negative. For a known set of active rows, the problem is linear.

use surefoot_simd::Lanes;

use crate::robot::Impedance;

/// The time in which a critically damped violation decays (MuJoCo's default `solref`).
const TIME_CONSTANT: f64 = 0.02;

/// The spring and damper behind a kind of constraint.
pub(super) struct Softness<L> {
    pub damping: L,
    stiffness: L,
    shallow: L,
    twice_rise: L,
    per_width: L,
}

impl<L: Lanes> Softness<L> {
    pub fn new(zero: L, impedance: Impedance, timestep: f64) -> Self {
        let [shallow, deep] = [impedance.shallow, impedance.deep].map(|value| value.clamp(1e-4, 0.9999));
        // The integrator cannot follow a faster spring.
        let time = deep * TIME_CONSTANT.max(2.0 * timestep);
        Self {
            damping: zero.constant(2.0 / time),
            stiffness: zero.constant(1.0 / (time * time)),
            shallow: zero.constant(shallow),
            twice_rise: zero.constant(2.0 * (deep - shallow)),
            per_width: zero.constant(1.0 / impedance.width),
        }
    }

    /// D and the bias of a row with a negative `gap` that grows at `speed`. `mass` is 1 / the row's weight.
    #[inline(always)]
    pub fn row(&self, gap: L, speed: L, mass: L) -> (L, L) {
        let (half, one) = (gap.constant(0.5), gap.constant(1.0));
        let depth = (gap.abs() * self.per_width).min(one);
        let rest = one - depth;
        let half_ramp = L::select(depth.below(half), depth * depth, (-rest).mul_add(rest, half));
        let impedance = half_ramp.mul_add(self.twice_rise, self.shallow);
        (
            impedance * mass / (one - impedance),
            (self.stiffness * gap).mul_add(impedance, self.damping * speed),
        )
    }
}

/// The `N` rows of one contact or limit.
pub(super) struct Rows<L: Lanes, const N: usize> {
    /// D, which all the rows share.
    pub strength: L,
    exist: L::Mask,
    active: [L::Mask; N],
}

impl<L: Lanes, const N: usize> Rows<L, N> {
    pub fn new(zero: L) -> Self {
        Self { strength: zero, exist: zero.mask(false), active: [zero.mask(false); N] }
    }

    /// Drops the guess, which is not part of a snapshot and so must not outlast an environment step.
    #[inline(always)]
    pub fn forget(&mut self) {
        self.exist = self.strength.mask(false);
    }

    /// Sets the lanes that have these rows, and tells whether there are any. Rows that existed at the last
    /// solve keep their state as a guess, and new ones start active.
    #[inline(always)]
    pub fn renew(&mut self, exist: L::Mask) -> bool {
        let existed = std::mem::replace(&mut self.exist, exist);
        if !L::any(exist) {
            return false;
        }
        for active in &mut self.active {
            *active = exist & (*active | !existed);
        }
        true
    }

    /// D where `row` is active, and zero elsewhere.
    #[inline(always)]
    pub fn active_strength(&self, row: usize) -> L {
        L::select(self.active[row], self.strength, self.strength.constant(0.0))
    }

    /// Flips `row` in the lanes where its residual contradicts the guess.
    #[inline(always)]
    pub fn review(&mut self, row: usize, residual: L, review: &mut Review<L>) {
        let error = L::select(self.active[row], residual, -residual);
        let wrong = self.exist & residual.constant(dead_band::<L>()).below(error);
        let flip = if review.one_flip_only { wrong & !review.flipped } else { wrong };
        self.active[row] = self.active[row] ^ flip;
        review.flipped = review.flipped | flip;
    }
}

/// One pass over all rows.
pub(super) struct Review<L: Lanes> {
    /// Whether each lane flips only its first wrong row.
    pub one_flip_only: bool,
    /// The lanes whose guess has changed.
    pub flipped: L::Mask,
}

/// How far a constraint's acceleration may be on the wrong side; without it, rounding makes rows cycle.
const fn dead_band<L: Lanes>() -> f64 {
    if size_of::<L::Real>() == size_of::<f32>() { 1e-3 } else { 1e-10 }
}
