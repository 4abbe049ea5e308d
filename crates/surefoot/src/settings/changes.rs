//! Changing settings in mid-run.

use super::{Overrides, Sampling, Setting, Settings};
use crate::error::{Result, refuse};

/// The settings that each iteration reads anew. Networks, environments and saved state are built from the others.
const CHANGEABLE: [&str; 28] = [
    "checkpoint_seconds",
    "schedule_steps",
    "eval_freq",
    "n_eval_episodes",
    "target_return",
    "gamma",
    "horizon_doubles_at",
    "gae_lambda",
    "bootstrap_steps",
    "normalize_advantage",
    "learning_rate",
    "lr_schedule",
    "max_grad_norm",
    "batch_size",
    "n_epochs",
    "clip_range",
    "target_kl",
    "kl_schedule",
    "ent_coef",
    "noise_bonus",
    "choice_bonus",
    "max_log_ratio",
    "cg_max_steps",
    "cg_damping",
    "fisher_fraction",
    "line_search_max_iter",
    "vf_coef",
    "critic_learning_rate",
];

impl Settings {
    /// These settings with `changes`, all of which a run under way has to be able to follow.
    pub(crate) fn changed(&self, changes: &Overrides) -> Result<Self> {
        let mut settings = self.clone();
        settings.drop_defaults_replaced_by(changes);
        for (name, value) in changes {
            let setting = Setting::find(name)?;
            if !CHANGEABLE.contains(&setting.name) {
                refuse!(
                    "{name} is fixed when a run starts: start a new run with init_policy. These can change: {}",
                    CHANGEABLE.join(", ")
                );
            }
            if name == "gamma" && self.sampling == Sampling::Vine {
                refuse!("gamma is fixed when a run with vine sampling starts");
            }
            setting.assign(&mut settings, value)?;
        }
        settings.check()?;
        settings.check_effect(changes).map(|()| settings)
    }
}
