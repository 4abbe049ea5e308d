//! What the chosen parts imply.

use crate::choices::{Baseline, CriticKind, FeatureKind, PolicyKind, Sampling, Target, Update};
use crate::declaration::Settings;

impl Settings {
    /// Whether the target uses a critic's values, and so needs no whole episodes.
    pub fn bootstraps(&self) -> bool {
        !matches!(self.target, Target::Trajectory | Target::RewardToGo)
    }

    /// Whether a value function is learned.
    pub fn has_critic(&self) -> bool {
        self.bootstraps() || self.baseline == Baseline::Value
    }

    pub(crate) fn has_builtin_critic(&self) -> bool {
        self.has_critic() && self.critic == CriticKind::Builtin
    }

    /// Whether the policy is one of the built-in convolutional networks.
    pub fn is_convolutional(&self) -> bool {
        matches!(self.policy, PolicyKind::Cnn | PolicyKind::NatureCnn | PolicyKind::TrpoCnn)
    }

    /// Whether the policy is a built-in network with hidden layers.
    pub fn has_hidden_layers(&self) -> bool {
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
    pub fn has_basis(&self) -> bool {
        self.policy == PolicyKind::Tabular
            || matches!(self.features, FeatureKind::Tiles | FeatureKind::Fourier)
    }

    /// Whether the critic takes gradient steps of its own, and not the policy's.
    pub fn fits_critic_apart(&self) -> bool {
        self.has_critic() && (self.n_critic_updates > 0 || !self.is_first_order())
    }

    /// Whether the policy's steps come from the optimiser, and not from the Fisher matrix.
    pub fn is_first_order(&self) -> bool {
        !matches!(self.update, Update::Natural | Update::TrustRegion)
    }

    pub(crate) fn has_epochs(&self) -> bool {
        matches!(self.update, Update::Clipped | Update::KlPenalty)
    }

    pub(crate) fn takes_minibatches(&self) -> bool {
        self.has_epochs() || self.update == Update::User
    }

    /// Whether `min_updates` may cut an iteration into several smaller ones.
    pub fn can_split_iterations(&self) -> bool {
        self.update != Update::Gradient && self.n_episodes.is_none() && self.sampling == Sampling::SinglePath
    }

    /// The steps of a run for which none were asked.
    pub fn usual_steps(&self) -> u64 {
        if self.is_convolutional() { 2_000_000 } else { 500_000 }
    }
}
