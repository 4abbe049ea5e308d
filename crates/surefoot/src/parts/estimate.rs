//! The estimator that the settings name.

use surefoot_base::Result;
use surefoot_settings::{self as flat, Sampling, Settings};

use crate::collect::VinePlan;
use crate::estimate::{Baseline, Discount, Estimator, Target, ValueOptions};
use crate::user_code::UserCode;

pub(super) fn estimator(settings: &Settings, vine: Option<VinePlan>, code: &UserCode) -> Result<Estimator> {
    Ok(Estimator {
        discount: Discount { gamma: settings.gamma, horizon_doubles_at: settings.horizon_doubles_at },
        target: match settings.target {
            flat::Target::Trajectory => Target::Trajectory,
            flat::Target::RewardToGo => Target::RewardToGo,
            flat::Target::NStep => Target::NStep { n: settings.bootstrap_steps },
            flat::Target::Gae => Target::Gae { lambda: settings.gae_lambda },
            flat::Target::Q => Target::Q { lambda: settings.gae_lambda },
        },
        baseline: match settings.baseline {
            flat::Baseline::None => Baseline::None,
            flat::Baseline::Mean => Baseline::Mean,
            flat::Baseline::Linear => Baseline::Linear,
            flat::Baseline::Value => Baseline::Value,
            flat::Baseline::User => Baseline::User(code.baseline_function()?),
        },
        vine,
        discounts_gradient: settings.discount_gradient && settings.target != flat::Target::Trajectory,
        has_whole_episodes: settings.n_episodes.is_some(),
    })
}

pub(super) fn value_options(settings: &Settings) -> ValueOptions {
    ValueOptions {
        follows_targets: settings.normalize_rewards,
        offsets_rewards: settings.normalize_rewards
            && settings.bootstraps()
            && settings.baseline == flat::Baseline::Value
            && settings.sampling == Sampling::SinglePath
            && settings.gamma < 1.0,
        recentres: settings.recenter_values,
        standardizes_advantages: settings.normalize_advantage,
    }
}
