//! From names and values to settings, at the start of a run and in the middle of one.

use surefoot_base::{Result, refuse};

use crate::choices::{Algorithm, Choice, Sampling};
use crate::declaration::{SETTINGS, Setting, Settings};
use crate::defaults::{defaults, without_replaced_defaults};
use crate::value::Overrides;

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
    /// The defaults of `algorithm`.
    pub fn new(algorithm: Algorithm) -> Self {
        defaults(&Self::of_algorithm(algorithm), &Overrides::new())
    }

    /// The settings of `algorithm` with `overrides`, and with the other defaults adapted to them.
    ///
    /// An unknown name, a value out of range and a setting that would have no effect are all errors.
    pub fn resolve(algorithm: Algorithm, overrides: &Overrides) -> Result<Self> {
        defaults(&Self::of_algorithm(algorithm).with(overrides)?, overrides).overridden(overrides)
    }

    /// These settings with `changes`, all of which a run under way has to be able to follow.
    pub fn changed(&self, changes: &Overrides) -> Result<Self> {
        for name in changes.keys() {
            if !CHANGEABLE.contains(&Setting::find(name)?.name) {
                refuse!(
                    "{name} is fixed when a run starts: start a new run with init_policy. These can change: {}",
                    CHANGEABLE.join(", ")
                );
            }
            if name == "gamma" && self.sampling == Sampling::Vine {
                refuse!("gamma is fixed when a run with vine sampling starts");
            }
        }
        self.clone().overridden(changes)
    }

    /// These settings with `overrides`. Each value is checked, and their combination is not.
    pub fn with(mut self, overrides: &Overrides) -> Result<Self> {
        for (name, value) in overrides {
            Setting::find(name)?.assign(&mut self, value)?;
        }
        Ok(self)
    }

    fn overridden(self, overrides: &Overrides) -> Result<Self> {
        let settings = without_replaced_defaults(self, overrides).with(overrides)?;
        settings.check()?;
        settings.check_effect(overrides).map(|()| settings)
    }

    /// Refuses a `given` setting that would have no effect.
    fn check_effect(&self, given: &Overrides) -> Result<()> {
        match SETTINGS.iter().find(|setting| given.contains_key(setting.name) && !setting.applies(self)) {
            Some(Setting { name, scope, .. }) => refuse!(
                "{name} has no effect on {} with these settings: it is only for {scope}",
                self.algorithm.name()
            ),
            None => Ok(()),
        }
    }

    /// Every setting that applies, by name. [`Settings::resolve`] turns it back into these settings.
    pub fn to_overrides(&self) -> Overrides {
        let applying = SETTINGS.iter().filter(|setting| setting.applies(self));
        applying.map(|setting| (setting.name.into(), setting.value(self))).collect()
    }
}
