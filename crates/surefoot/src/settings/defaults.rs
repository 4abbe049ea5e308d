//! The parts that each algorithm picks, and the defaults that follow from the parts.

use surefoot_nn::{Activation, OptimizerKind};

use super::{Algorithm, FeatureKind, PolicyKind, Sampling, Schedule, Settings, Target, Update};

/// The steps in an iteration that the defaults aim at, however many environments there are.
const BATCH_STEPS: usize = 2048;
const USUAL_LAMBDA: f64 = 0.94;

impl Settings {
    /// The steps of a run for which none were asked.
    pub fn usual_steps(&self) -> u64 {
        if self.is_convolutional() { 2_000_000 } else { 500_000 }
    }

    pub(super) fn pick_parts(&mut self) {
        match self.algorithm {
            Algorithm::Reinforce => self.target = Target::RewardToGo,
            Algorithm::ActorCritic => self.target = Target::Q,
            Algorithm::PolicyGradient => {}
            // Their batches are tiny, and longer runs of steps in them matter more than more environments.
            Algorithm::A2c | Algorithm::A3c => {
                (self.n_envs, self.asynchronous) = (4, self.algorithm == Algorithm::A3c)
            }
            Algorithm::Npg => self.update = Update::Natural,
            Algorithm::Trpo => self.update = Update::TrustRegion,
            Algorithm::Ppo => self.update = Update::Clipped,
        }
    }

    /// Sets what the other defaults are worked out from.
    pub(super) fn suit_policy(&mut self) {
        if self.is_convolutional() {
            self.n_envs = 16;
        }
    }

    /// Sets what suits the parts. Whatever the user gave is applied again afterwards.
    pub(super) fn suit_parts(&mut self) {
        // Who asks for a far horizon needs targets that reach further than a young critic can see.
        self.gae_lambda =
            ((1000.0 - 7500.0 * (1.0 - self.gamma)).round() / 1000.0).clamp(USUAL_LAMBDA, 0.995);
        self.n_steps = BATCH_STEPS.div_ceil(self.n_envs).max(32);
        match self.update {
            Update::Gradient => self.suit_gradient_steps(),
            Update::Natural | Update::TrustRegion => {
                // Without a line search, steps have to be more careful.
                self.target_kl = Some(if self.update == Update::TrustRegion { 0.035 } else { 0.015 });
                (self.kl_schedule, self.log_std_init) = (Schedule::Linear, -0.8);
                self.fit_critic_apart(4, 128);
                (self.lr_schedule, self.max_grad_norm) = (Schedule::Constant, None);
            }
            Update::KlPenalty | Update::Clipped => {
                (self.learning_rate, self.critic_learning_rate) = (5e-4, Some(1e-3));
                self.noise_bonus = 0.03;
                self.target_kl = (self.update == Update::KlPenalty).then_some(0.01);
            }
        }
        if !self.bootstraps() {
            self.n_episodes = Some(8_usize.div_ceil(self.n_envs));
        }
        if self.sampling == Sampling::Vine {
            // The critic learns from the whole trunk, and the policy only from the states with branches.
            self.fit_critic_apart(8, 128);
        }
        self.min_updates = self.min_updates.filter(|_| self.can_split_iterations());
        if self.features != FeatureKind::None {
            self.policy = PolicyKind::Linear;
        }
        if self.policy == PolicyKind::Tabular || self.features != FeatureKind::None {
            self.normalize_observations = false;
            self.normalize_rewards = false;
            self.recenter_values = false;
            // With so little damping, a state that the Fisher matrix misses would get a huge step.
            (self.cg_damping, self.fisher_fraction, self.max_log_ratio) = (1e-3, 1.0, None);
        }
        if matches!(self.policy, PolicyKind::Mlp | PolicyKind::User) && self.target == Target::Gae {
            // Steps on noise are as long as those on signal, and would make choices certain before a sparse reward is found.
            self.choice_bonus = self.noise_bonus;
        }
        match self.policy {
            PolicyKind::Mlp => self.suit_horizon(),
            PolicyKind::Tabular | PolicyKind::Linear => self.suit_shallow_policy(),
            PolicyKind::Cnn | PolicyKind::NatureCnn | PolicyKind::TrpoCnn => self.suit_pixels(),
            // PyTorch has threads of its own.
            PolicyKind::User => (self.threads, self.workers) = (1, Some(0)),
        }
    }

    /// Targets that reach further are noisier, and a short rollout would cut them off.
    fn suit_horizon(&mut self) {
        if self.update != Update::Gradient && self.sampling == Sampling::SinglePath {
            let reach = (1.0 - USUAL_LAMBDA) / (1.0 - self.gae_lambda);
            // Clipped steps are shorter than a trust region's, so they need more iterations.
            self.n_steps *= (reach / if self.has_epochs() { 6.0 } else { 3.0 }).round().max(1.0) as usize;
            self.cg_damping = ((100.0 * self.cg_damping * reach).round() / 100.0).min(2.0);
            // A near horizon learns faster, and in a long run it would learn to trade distant failures for speed.
            self.horizon_doubles_at = self.bootstraps().then_some(2_000_000);
        }
    }

    /// A step costs a hundred times more here, and a wide network moves further for the same rate.
    fn suit_pixels(&mut self) {
        self.net_arch = match self.policy {
            PolicyKind::NatureCnn => vec![512],
            PolicyKind::TrpoCnn => vec![20],
            _ => vec![256],
        };
        self.activation =
            if self.policy == PolicyKind::NatureCnn { Activation::Relu } else { Activation::Elu };
        (self.gamma, self.ent_coef) = (self.gamma.min(0.99), 0.01);
        self.gae_lambda = self.gae_lambda.min(0.9);
        (self.learning_rate, self.critic_learning_rate) = (5e-4, None);
        (self.n_epochs, self.batch_size) = (3, 256);
        self.n_critic_updates = self.n_critic_updates.min(2);
        if self.has_epochs() {
            self.n_steps = self.n_steps.div_ceil(2);
        } else if !self.is_first_order() {
            (self.target_kl, self.learning_rate) = (Some(0.01), 3e-4);
            (self.fisher_fraction, self.cg_max_steps, self.cg_damping) = (0.125, 10, 0.1);
        }
    }

    fn suit_gradient_steps(&mut self) {
        if self.target == Target::Q {
            // Q has to resolve small differences between actions, which takes a short horizon and a fast critic.
            (self.gamma, self.gae_lambda, self.activation) = (0.98, 0.5, Activation::Relu);
            (self.learning_rate, self.critic_learning_rate) = (3e-4, Some(2e-3));
            self.n_steps = self.n_steps.div_ceil(2);
            self.fit_critic_apart(4, 64);
        } else if !self.bootstraps() || self.sampling == Sampling::Vine {
            // The noise of whole returns grows with the horizon.
            self.gamma = 0.975;
            (self.learning_rate, self.critic_learning_rate) = (2e-3, Some(1e-3));
            self.fit_critic_apart(2, 256);
        } else {
            // The deviation of so few advantages is mostly noise.
            (self.normalize_advantage, self.log_std_init) = (false, -0.9);
            // Targets reach no further than a rollout, and a gait needs them to span a stride.
            self.n_steps = 160_usize.div_ceil(self.n_envs).max(5);
            (self.learning_rate, self.critic_learning_rate) = (2e-3, Some(4e-3));
            self.optimizer = OptimizerKind::RmsProp;
        }
    }

    fn fit_critic_apart(&mut self, epochs: usize, batch_size: usize) {
        if !self.asynchronous {
            (self.n_critic_updates, self.batch_size) = (epochs, batch_size);
        }
    }

    /// A parameter of a shallow model has to move much further than one of a deep network.
    fn suit_shallow_policy(&mut self) {
        let factor = if self.policy == PolicyKind::Tabular { 30.0 } else { 10.0 };
        let critic_rate = self.critic_learning_rate.unwrap_or(self.learning_rate)
            * if self.has_basis() { factor } else { 1.0 };
        if self.is_first_order() {
            // The caution that a deep policy needs with a Q critic would leave a shallow one standing still.
            self.learning_rate *= match (self.target, self.features) {
                (Target::Q, FeatureKind::User) => 300.0,
                (Target::Q, _) => 10.0 * factor,
                _ => factor,
            };
            self.critic_learning_rate = Some(critic_rate);
        } else {
            (self.learning_rate, self.n_critic_updates) = (critic_rate, 8);
        }
    }
}
