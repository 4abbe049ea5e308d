//! The parts that each algorithm picks, and the defaults that follow from the parts.

use surefoot_nn::OptimizerKind;

use super::{Algorithm, FeatureKind, PolicyKind, Sampling, Settings, Target, Update};

/// The steps in an iteration that the defaults aim at, however many environments there are.
const BATCH_STEPS: usize = 2048;

impl Settings {
    pub(super) fn pick_parts(&mut self) {
        match self.algorithm {
            Algorithm::Reinforce => self.target = Target::RewardToGo,
            Algorithm::ActorCritic => self.target = Target::Q,
            Algorithm::A2c | Algorithm::PolicyGradient => {}
            Algorithm::A3c => self.asynchronous = true,
            Algorithm::Npg => self.update = Update::Natural,
            Algorithm::Trpo => self.update = Update::TrustRegion,
            Algorithm::Ppo => self.update = Update::Clipped,
        }
    }

    /// Sets what suits the parts. Whatever the user gave is applied again afterwards.
    pub(super) fn suit_parts(&mut self) {
        self.n_steps = BATCH_STEPS.div_ceil(self.n_envs).max(32);
        match self.update {
            Update::Gradient if self.bootstraps() && self.sampling == Sampling::SinglePath => {
                self.n_steps = 128_usize.div_ceil(self.n_envs).max(5);
                self.optimizer = OptimizerKind::RmsProp;
                self.normalize_advantage = true;
            }
            Update::Gradient => {
                self.learning_rate = 3e-3;
                self.critic_learning_rate = Some(1e-3);
                self.n_critic_updates = 2;
            }
            Update::Natural | Update::TrustRegion => {
                self.target_kl = Some(0.01);
                self.n_critic_updates = 5;
                self.max_grad_norm = None;
            }
            Update::KlPenalty => self.target_kl = Some(0.01),
            Update::Clipped => {}
        }
        if !self.bootstraps() {
            self.n_episodes = Some(8_usize.div_ceil(self.n_envs));
        }
        if self.sampling == Sampling::Vine {
            self.n_critic_updates = 5;
        }
        if self.features != FeatureKind::None {
            self.policy = PolicyKind::Linear;
        }
        if self.policy == PolicyKind::Tabular || self.features != FeatureKind::None {
            self.normalize_observations = false;
            self.normalize_rewards = false;
            self.cg_damping = 1e-3;
        }
        if self.policy != PolicyKind::Mlp {
            self.suit_shallow_policy();
        }
    }

    /// A parameter of a shallow model has to move much further than one of a deep network.
    fn suit_shallow_policy(&mut self) {
        let factor = if self.policy == PolicyKind::Tabular { 30.0 } else { 10.0 };
        let critic_rate = self.critic_learning_rate.unwrap_or(self.learning_rate)
            * if self.has_basis() { factor } else { 1.0 };
        if self.is_first_order() {
            self.learning_rate *= factor;
            self.critic_learning_rate = Some(critic_rate);
        } else {
            self.learning_rate = critic_rate;
        }
    }
}
