//! The policy that maximises M(π') = L(π') − C·max_s KL(π‖π') (Schulman et al. 2015, Algorithm 1).
//!
//! Every state may move to a common KL level at no further cost. By Lagrange's method, a state's best policy at
//! that level is π'(a) ∝ π(a) / (1 + η·(max A − A(a))), which for small η is the tilt π·exp(ηA). M is concave in
//! the level, and highest where the surrogate's slope equals C.

use surefoot_base::{Result, Watch};

use crate::Evaluation;
use crate::ascent::LEAST_PROBABILITY;
use crate::table::{kl, max, normalise, to_unit};

/// The ranges searched, as logarithms.
const LEVELS: [f64; 2] = [-70.0, 4.0];
const TILTS: [f64; 2] = [-40.0, 120.0];

impl Evaluation {
    /// The maximiser of M and its bound, if that is above the present value.
    pub(crate) fn minorise_step(&self, watch: &dyn Watch) -> Result<Option<(Vec<f64>, f64)>> {
        let Some((advantage, scale)) = to_unit(&self.mean_advantage(self)) else { return Ok(None) };
        let (penalty, width) = (self.distance_penalty() / scale, self.mdp.n_actions());
        let mut policy = self.policy.clone();
        let mut log_tilts = vec![0.0; self.v.len()];
        find_root(-10.0, LEVELS, |log_level| {
            watch.check()?;
            let mut slope = 0.0;
            for (state, new) in policy.chunks_mut(width).enumerate() {
                let [old, advantage] =
                    [&self.policy, &advantage].map(|table| &table[state * width..][..width]);
                let mut state_slope = 0.0;
                log_tilts[state] = find_root(log_tilts[state], TILTS, |log_tilt| {
                    state_slope = tilt(old, advantage, log_tilt.exp(), new);
                    Ok(kl(old, new).ln() - log_level)
                })?;
                slope += self.visits[state] * state_slope;
            }
            Ok((penalty / slope).ln())
        })?;
        let bound = self.kl_bound(&policy)?;
        Ok((bound > self.value).then_some((policy, bound)))
    }
}

/// Writes one state's tilted policy. Returns the Lagrange multiplier: the advantage gained per unit of KL.
fn tilt(old: &[f64], advantage: &[f64], eta: f64, new: &mut [f64]) -> f64 {
    let best = max(advantage.iter().copied());
    for ((new, old), advantage) in new.iter_mut().zip(old).zip(advantage) {
        *new = old.max(LEAST_PROBABILITY) / (1.0 + eta * (best - advantage));
    }
    1.0 / (eta * normalise(new))
}

/// Where a rising function crosses zero, or the nearer end of the range if it never does. The last call of
/// `rising` is at the point returned.
fn find_root(guess: f64, range: [f64; 2], mut rising: impl FnMut(f64) -> Result<f64>) -> Result<f64> {
    let (mut x, mut y) = (guess, rising(guess)?);
    let (mut other_x, mut other_y, mut stride) = (x, y, if y > 0.0 { -1.0 } else { 1.0 });
    while (y > 0.0) == (other_y > 0.0) {
        (other_x, other_y) = (x, y);
        x = (x + stride).clamp(range[0], range[1]);
        if x == other_x {
            return Ok(other_x);
        }
        (y, stride) = (rising(x)?, 2.0 * stride);
    }
    // The Illinois form of false position.
    for _ in 0..100 {
        if y.abs() < 1e-10 || (x - other_x).abs() < 1e-10 {
            break;
        }
        let share = if (y - other_y).is_finite() { y / (y - other_y) } else { 0.5 };
        let next_x = x + share * (other_x - x);
        let next_y = rising(next_x)?;
        (other_x, other_y) = if (next_y > 0.0) == (y > 0.0) { (other_x, other_y / 2.0) } else { (x, y) };
        (x, y) = (next_x, next_y);
    }
    Ok(x)
}
