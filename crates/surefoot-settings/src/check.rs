//! The combinations of settings that are refused.

use surefoot_base::{Result, refuse};

use crate::choices::{Baseline, Choice, FeatureKind, PolicyKind, Sampling, Target, Update};
use crate::declaration::{SETTINGS, Settings};

const MAX_LAYERS: usize = 64;

impl Settings {
    /// Refuses a value outside its range, and parts that do not fit together.
    pub fn check(&self) -> Result<()> {
        SETTINGS.iter().try_for_each(|setting| setting.assign(&mut self.clone(), &setting.value(self)))?;
        let (target, update) = (self.target.name(), self.update.name());
        self.check_networks()?;
        if self.features != FeatureKind::None && self.policy != PolicyKind::Linear {
            refuse!("features are for policy=\"linear\", not \"{}\"", self.policy.name());
        }
        if self.normalize_observations
            && (self.policy == PolicyKind::Tabular || self.features != FeatureKind::None)
        {
            refuse!(
                "tabular and feature policies read raw observations, so normalize_observations must be false"
            );
        }
        if !self.bootstraps() && self.n_episodes.is_none() {
            refuse!("the {target} target needs whole episodes: set n_episodes");
        }
        if !self.is_first_order() && self.target_kl.is_none() {
            refuse!("the {update} update takes its step size from target_kl, which cannot be none");
        }
        if self.target_return.is_some() && self.eval_freq.is_none() {
            refuse!("target_return is checked by periodic evaluation: set eval_freq too");
        }
        if self.step_timeout.is_some() && self.workers == Some(0) {
            refuse!("step_timeout needs workers, as only another process can be stopped in mid-step");
        }
        if self.sampling == Sampling::Vine {
            self.check_vine()?;
        }
        if self.asynchronous {
            let is_plain = self.update == Update::Gradient && self.sampling == Sampling::SinglePath;
            if !is_plain
                || self.fits_critic_apart()
                || matches!(self.baseline, Baseline::Mean | Baseline::Linear)
            {
                refuse!(
                    "asynchronous learning shares one gradient at a time, so it needs update=\"gradient\", single-path \
                     sampling, n_critic_updates=0 and a baseline other than mean or linear"
                );
            }
        }
        Ok(())
    }

    /// Refuses what built-in environments have no use for.
    pub fn check_native(&self) -> Result<()> {
        if self.step_timeout.is_some()
            || self.restart_crashed
            || self.terminal_on_life_loss
            || !self.info_keys.is_empty()
        {
            refuse!(
                "step_timeout, restart_crashed, terminal_on_life_loss and info_keys are for environments written in Python"
            );
        }
        Ok(())
    }

    fn check_networks(&self) -> Result<()> {
        for (name, layers) in [("net_arch", self.net_arch.len()), ("conv_layers", self.conv_layers.len())] {
            if layers > MAX_LAYERS {
                refuse!("{name} has {layers} layers, and the limit is {MAX_LAYERS}");
            }
        }
        if self.share_features_extractor && !self.can_share() {
            refuse!(
                "share_features_extractor needs a built-in network with hidden layers and a V critic that trains in the \
                 same first-order steps (n_critic_updates=0): fitting it apart would move the policy outside the update's control"
            );
        }
        if self.policy == PolicyKind::User
            && (self.workers.is_some_and(|workers| workers > 0)
                || self.step_timeout.is_some()
                || self.ray.is_some())
        {
            refuse!(
                "your own policy network acts in this process, so it cannot have workers, ray or a step_timeout"
            );
        }
        if self.frame_stack > 1 && (self.features == FeatureKind::User || self.baseline == Baseline::User) {
            refuse!(
                "your own features and baselines read single observations: stack the frames in the environment"
            );
        }
        if self.is_convolutional() && self.baseline == Baseline::Linear {
            refuse!("a linear baseline cannot read images: use baseline=\"value\"");
        }
        Ok(())
    }

    fn check_vine(&self) -> Result<()> {
        if matches!(self.target, Target::Trajectory | Target::Q) {
            refuse!(
                "vine values an action by the rewards of its branch, which the {} target would not",
                self.target.name()
            );
        }
        if !matches!(self.baseline, Baseline::None | Baseline::Value) {
            refuse!(
                "vine compares the branches of one state, so a {} baseline would cancel out",
                self.baseline.name()
            );
        }
        if self.restart_crashed {
            refuse!(
                "vine returns to snapshots, which a restarted environment has lost: restart_crashed must be false"
            );
        }
        if self.n_episodes.is_none() && self.vine_fraction * (self.n_steps as f64) < 1.0 {
            refuse!("vine_fraction × n_steps must be at least 1, or an iteration could have no branches");
        }
        Ok(())
    }
}
