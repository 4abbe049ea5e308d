//! What the parts imply, and which combinations make no sense.

use super::{
    Baseline, Choice, CriticKind, FeatureKind, PolicyKind, SETTINGS, Sampling, Settings, Target, Update,
};
use crate::error::{Result, refuse};

/// Iterations shorter than this are recorded, checkpointed and renormalised in rounds of this many steps.
const ROUND_STEPS: usize = 2048;
/// The most parts of a split iteration, and the fewest steps that an environment takes in each.
const MAX_SPLIT: usize = 8;
const MIN_SPLIT_STEPS: usize = 16;
const MAX_LAYERS: usize = 64;

impl Settings {
    /// Whether the target leans on a critic, and so needs no whole episodes.
    pub(crate) fn bootstraps(&self) -> bool {
        !matches!(self.target, Target::Trajectory | Target::RewardToGo)
    }

    pub(crate) fn has_critic(&self) -> bool {
        self.bootstraps() || self.baseline == Baseline::Value
    }

    pub(crate) fn has_builtin_critic(&self) -> bool {
        self.has_critic() && self.critic == CriticKind::Builtin
    }

    /// Whether the policy is one of the built-in convolutional networks.
    pub fn is_convolutional(&self) -> bool {
        matches!(self.policy, PolicyKind::Cnn | PolicyKind::NatureCnn | PolicyKind::TrpoCnn)
    }

    pub(crate) fn has_hidden_layers(&self) -> bool {
        self.policy == PolicyKind::Mlp || self.is_convolutional()
    }

    /// Whether one network could give both the policy and the value.
    pub(crate) fn can_share(&self) -> bool {
        self.has_hidden_layers()
            && self.has_builtin_critic()
            && !self.fits_critic_apart()
            && self.target != Target::Q
    }

    /// Whether the policy is linear in fixed features of the state, which the critic then uses too.
    pub(crate) fn has_basis(&self) -> bool {
        self.policy == PolicyKind::Tabular
            || matches!(self.features, FeatureKind::Tiles | FeatureKind::Fourier)
    }

    pub(crate) fn fits_critic_apart(&self) -> bool {
        self.has_critic() && (self.n_critic_updates > 0 || !self.is_first_order())
    }

    pub(crate) fn is_first_order(&self) -> bool {
        !matches!(self.update, Update::Natural | Update::TrustRegion)
    }

    pub(crate) fn has_epochs(&self) -> bool {
        matches!(self.update, Update::Clipped | Update::KlPenalty)
    }

    /// The iterations in a round.
    pub(crate) fn round_length(&self) -> u64 {
        let is_tiny = self.update == Update::Gradient
            && self.n_episodes.is_none()
            && self.sampling == Sampling::SinglePath;
        if is_tiny { ROUND_STEPS.div_ceil(self.n_envs * self.n_steps) as u64 } else { 1 }
    }

    /// Whether a constant in every reward drops out of the advantages.
    pub(crate) fn can_offset_rewards(&self) -> bool {
        self.normalize_rewards
            && self.bootstraps()
            && self.baseline == Baseline::Value
            && self.sampling == Sampling::SinglePath
            && self.gamma < 1.0
    }

    pub(crate) fn can_split_iterations(&self) -> bool {
        self.update != Update::Gradient && self.n_episodes.is_none() && self.sampling == Sampling::SinglePath
    }

    /// The updates that each iteration is split into, in a run with this `budget`.
    pub(crate) fn updates_per_iteration(&self, budget: u64) -> usize {
        let Some(wanted) = self.min_updates.filter(|_| self.can_split_iterations()) else { return 1 };
        let iterations = self.schedule_steps.unwrap_or(budget).div_ceil((self.n_envs * self.n_steps) as u64);
        let most = (self.n_steps / MIN_SPLIT_STEPS).clamp(1, MAX_SPLIT);
        (wanted.div_ceil(iterations.max(1)) as usize).min(most)
    }

    /// Whether the policy's steps have shrunk too far to make up for a normaliser that goes on moving.
    pub(crate) fn has_settled(&self, progress: f64) -> bool {
        let schedule = if self.is_first_order() { self.lr_schedule } else { self.kl_schedule };
        schedule.factor(progress) < 0.5
    }

    /// The discount factor after `steps`.
    pub(crate) fn scheduled_gamma(&self, steps: u64) -> f64 {
        let growth =
            self.horizon_doubles_at.map_or(1.0, |at| (2.0 * steps as f64 / at as f64).clamp(1.0, 2.0));
        self.gamma + (1.0 - self.gamma) * (1.0 - growth.recip())
    }

    /// The KL that an update aims at, at this `progress` of the schedules.
    pub(crate) fn scheduled_kl(&self, progress: f64) -> Option<f64> {
        self.target_kl.map(|kl| kl * self.kl_schedule.factor(progress))
    }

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
