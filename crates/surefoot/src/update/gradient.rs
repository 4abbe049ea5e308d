//! One step along the policy gradient: REINFORCE (Williams 1992, eq. 11), actor-critic (Sutton et al. 2000, eq. 2)
//! and A2C. They differ in their targets and baselines, and not in this step.

use surefoot_base::Result;

use super::problem::Problem;
use super::rule::{UpdateRule, UpdateStats};

pub(crate) struct PolicyGradient;

impl UpdateRule for PolicyGradient {
    fn update(&self, problem: &mut Problem) -> Result<UpdateStats> {
        let gradient = problem.policy_gradient()?;
        problem.step(gradient);
        Ok(UpdateStats::default())
    }
}
