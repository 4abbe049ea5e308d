//! From flat [`Settings`] to a typed value for each part of the loop.
//!
//! This is the only place where settings are interpreted. `policy`, `collect`, `estimate` and `update` never see them.

mod collect;
mod estimate;
mod images;
mod init_policy;
mod learner;
mod pacing;
mod policy;
mod update;

use surefoot_base::Result;
use surefoot_settings::Settings;

use crate::collect::RolloutPlan;
use crate::estimate::{Estimator, ValueOptions};
use crate::policy::ActionLayout;
use crate::update::Updater;
use crate::user_code::UserCode;

pub(crate) use self::init_policy::{adopt_policy, settings_of_init_policy};
pub(crate) use self::learner::new_learner;
pub(crate) use self::pacing::Pacing;
pub(crate) use self::policy::new_policy;

/// The options of each part of the loop. What they learn is in the [`Learner`](crate::learner::Learner).
pub(crate) struct Parts {
    pub plan: RolloutPlan,
    pub estimator: Estimator,
    pub values: ValueOptions,
    pub updater: Updater,
    pub pacing: Pacing,
    /// The least log σ with which a policy meets a task that has changed.
    pub fresh_log_std: f32,
}

impl Parts {
    pub fn new(settings: &Settings, layout: &ActionLayout, code: &UserCode) -> Result<Self> {
        let plan = collect::plan(settings, layout)?;
        Ok(Self {
            plan,
            estimator: estimate::estimator(settings, plan.vine, code)?,
            values: estimate::value_options(settings),
            updater: update::updater(settings, code)?,
            pacing: Pacing::new(settings),
            fresh_log_std: settings.log_std_init as f32 - std::f32::consts::LN_2,
        })
    }
}
