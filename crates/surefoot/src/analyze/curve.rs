//! The true value, the surrogate and the lower bound along an update direction.

use serde::Serialize;
use surefoot_base::{Result, Watch};
use surefoot_mdp::{Evaluation, FiniteMdp};

const POINTS: usize = 40;

/// The mixtures (1 − α)π + απ', where π' is greedy for π's advantages.
///
/// The points are dense near zero, where the bound rises and falls, and then run evenly to α = 1.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Curve {
    /// α, rising.
    pub alpha: Vec<f64>,
    /// J of the mixture.
    pub value: Vec<f64>,
    /// The local approximation L.
    pub surrogate: Vec<f64>,
    /// Kakade and Langford's lower bound on J.
    pub lower_bound: Vec<f64>,
    /// The α at which the bound is highest: the step of conservative policy iteration.
    pub safe_alpha: f64,
}

impl Curve {
    pub(super) fn new(mdp: &FiniteMdp, exact: &Evaluation, watch: &dyn Watch) -> Result<Self> {
        let (greedy, safe_alpha, _) = exact.conservative_mixture();
        let near = (3.0 * safe_alpha).min(1.0);
        let spread = |end: f64| (0..=POINTS).map(move |point| end * point as f64 / POINTS as f64);
        let mut curve =
            Self { alpha: spread(near).chain(spread(1.0)).collect(), safe_alpha, ..Self::default() };
        curve.alpha.sort_by(f64::total_cmp);
        curve.alpha.dedup();
        for &alpha in &curve.alpha {
            watch.check()?;
            let mixture: Vec<f64> = exact
                .policy
                .iter()
                .zip(&greedy)
                .map(|(own, greedy)| (1.0 - alpha) * own + alpha * greedy)
                .collect();
            curve.value.push(mdp.evaluate(&mixture)?.value);
            curve.surrogate.push(exact.surrogate(&mixture)?);
            curve.lower_bound.push(exact.mixture_bound(&greedy, alpha)?);
        }
        Ok(curve)
    }
}
