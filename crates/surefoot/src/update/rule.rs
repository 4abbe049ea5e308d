//! What an update rule is.

use surefoot_base::Result;

use super::problem::Problem;

/// How a batch becomes new parameters.
///
/// To train with your own, pass it as [`UserCode::update`](crate::UserCode::update) and set `update` to `"user"`.
/// The example `own_update` does so. Everything else, from collecting to checkpoints, works as for the built-in rules.
pub trait UpdateRule: Send + Sync {
    /// Improves the policy of `problem`.
    fn update(&self, problem: &mut Problem) -> Result<UpdateStats>;
}

/// What an update adds to the [`Record`](crate::Record) of its iteration, which explains the fields.
///
/// Where `kl` and `gradient_norm` are left out, they are measured for the rule.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct UpdateStats {
    pub kl: Option<f64>,
    pub gradient_norm: Option<f64>,
    pub accepted: Option<bool>,
    pub line_search_steps: Option<usize>,
    pub expected_gain: Option<f64>,
    pub gain: Option<f64>,
    pub kl_coef: Option<f64>,
}
