//! The defaults that depend on other settings: a table for each kind of update, and a rule for each setting.
//!
//! A rule is a function of the [`Facts`] and changes nothing, so the rules have no order.
//! A setting without a rule keeps its value from `declaration.rs`.

use surefoot_nn::{Activation, OptimizerKind};

use crate::choices::{Algorithm, FeatureKind, PolicyKind, Sampling, Schedule, Target, Update};
use crate::declaration::Settings;
use crate::value::{Overrides, is_none};

/// The steps in an iteration that the defaults aim at, however many environments there are.
const BATCH_STEPS: usize = 2048;
const USUAL_LAMBDA: f64 = 0.94;

/// The defaults of one kind of update, for a multilayer perceptron.
struct Table {
    gamma: f64,
    learning_rate: f64,
    critic_learning_rate: Option<f64>,
    lr_schedule: Schedule,
    optimizer: OptimizerKind,
    max_grad_norm: Option<f64>,
    target_kl: Option<f64>,
    kl_schedule: Schedule,
    /// `n_critic_updates` and `batch_size`, if the critic is fitted apart.
    critic_fit: Option<(usize, usize)>,
    activation: Activation,
    log_std_init: f64,
    noise_bonus: f64,
    normalize_advantage: bool,
}

const CLIPPED: Table =
    Table { learning_rate: 5e-4, critic_learning_rate: Some(1e-3), noise_bonus: 0.03, ..COMMON };

const KL_PENALTY: Table = Table { target_kl: Some(0.01), ..CLIPPED };

const TRUST_REGION: Table = Table {
    lr_schedule: Schedule::Constant,
    max_grad_norm: None,
    target_kl: Some(0.035),
    kl_schedule: Schedule::Linear,
    critic_fit: Some((4, 128)),
    log_std_init: -0.8,
    ..COMMON
};

/// Without a line search, steps have to be shorter.
const NATURAL: Table = Table { target_kl: Some(0.015), ..TRUST_REGION };

/// Gradient steps on whole returns, whose noise grows with the horizon.
const REINFORCE: Table = Table {
    gamma: 0.975,
    learning_rate: 2e-3,
    critic_learning_rate: Some(1e-3),
    critic_fit: Some((2, 256)),
    ..COMMON
};

/// Q has to resolve small differences between actions, which takes a short horizon and a fast critic.
const Q_ACTOR_CRITIC: Table = Table {
    gamma: 0.98,
    learning_rate: 3e-4,
    critic_learning_rate: Some(2e-3),
    critic_fit: Some((4, 64)),
    activation: Activation::Relu,
    ..COMMON
};

/// Gradient steps on short rollouts. The deviation of so few advantages is mostly noise, so they are not standardised.
const A2C: Table = Table {
    learning_rate: 2e-3,
    critic_learning_rate: Some(4e-3),
    optimizer: OptimizerKind::RmsProp,
    log_std_init: -0.9,
    normalize_advantage: false,
    ..COMMON
};

const COMMON: Table = Table {
    gamma: 0.992,
    learning_rate: 1e-3,
    critic_learning_rate: None,
    lr_schedule: Schedule::Linear,
    optimizer: OptimizerKind::Adam,
    max_grad_norm: Some(0.5),
    target_kl: None,
    kl_schedule: Schedule::Constant,
    critic_fit: None,
    activation: Activation::Tanh,
    log_std_init: -0.6,
    noise_bonus: 0.045,
    normalize_advantage: true,
};

impl Settings {
    /// The declared values, with the parts that `algorithm` stands for.
    pub(crate) fn of_algorithm(algorithm: Algorithm) -> Self {
        let (target, update) = match algorithm {
            Algorithm::Reinforce => (Target::RewardToGo, Update::Gradient),
            Algorithm::ActorCritic => (Target::Q, Update::Gradient),
            Algorithm::A2c | Algorithm::A3c | Algorithm::PolicyGradient => (Target::Gae, Update::Gradient),
            Algorithm::Npg => (Target::Gae, Update::Natural),
            Algorithm::Trpo => (Target::Gae, Update::TrustRegion),
            Algorithm::Ppo => (Target::Gae, Update::Clipped),
        };
        Self { target, update, asynchronous: algorithm == Algorithm::A3c, ..Self::declared(algorithm) }
    }
}

/// The defaults for the settings that are not `given`. `asked` has the algorithm's parts and the given values.
pub(crate) fn defaults(asked: &Settings, given: &Overrides) -> Settings {
    let has_features = asked.features != FeatureKind::None;
    let policy = if has_features { PolicyKind::Linear } else { asked.policy };
    let asked = Settings { policy, ..asked.clone() };
    let facts = Facts { asked: &asked, given };
    let (table, reads_raw) = (facts.table(), has_features || policy == PolicyKind::Tabular);
    Settings {
        // PyTorch has threads of its own.
        threads: if policy == PolicyKind::User { 1 } else { asked.threads },
        workers: (policy == PolicyKind::User).then_some(0),
        n_envs: facts.n_envs(),
        n_steps: facts.n_steps(),
        min_updates: asked.min_updates.filter(|_| asked.can_split_iterations() && asked.bootstraps()),
        n_episodes: (!asked.bootstraps()).then(|| 8_usize.div_ceil(facts.n_envs())),
        net_arch: facts.net_arch(),
        activation: facts.activation(),
        share_features_extractor: facts.share_features_extractor(),
        log_std_init: table.log_std_init,
        normalize_observations: !reads_raw,
        gamma: table.gamma.min(facts.for_pixels(0.99, 1.0)),
        // A near horizon learns faster, and in a long run it would learn to trade distant failures for speed.
        horizon_doubles_at: (facts.follows_horizon() && asked.bootstraps()).then_some(2_000_000),
        gae_lambda: facts.gae_lambda(),
        normalize_rewards: !reads_raw,
        recenter_values: !reads_raw,
        normalize_advantage: table.normalize_advantage,
        optimizer: table.optimizer,
        learning_rate: facts.learning_rate(),
        critic_learning_rate: facts.critic_learning_rate(),
        lr_schedule: table.lr_schedule,
        max_grad_norm: table.max_grad_norm,
        batch_size: facts.batch_size(),
        n_epochs: facts.for_pixels(3, asked.n_epochs),
        target_kl: if asked.is_first_order() {
            table.target_kl
        } else {
            facts.for_pixels(Some(0.01), table.target_kl)
        },
        kl_schedule: table.kl_schedule,
        ent_coef: facts.for_pixels(0.01, 0.0),
        noise_bonus: table.noise_bonus,
        choice_bonus: facts.choice_bonus(),
        max_log_ratio: asked.max_log_ratio.filter(|_| !reads_raw),
        cg_max_steps: facts.for_pixels(10, asked.cg_max_steps),
        cg_damping: if reads_raw { 1e-3 } else { facts.cg_damping() },
        // With so little damping, a state that the Fisher matrix misses would get a huge step.
        fisher_fraction: if reads_raw { 1.0 } else { facts.for_pixels(0.125, asked.fisher_fraction) },
        n_critic_updates: facts.n_critic_updates(),
        ..asked.clone()
    }
}

/// `settings` without the defaults that would keep a `given` setting from meaning what it says.
pub(crate) fn without_replaced_defaults(settings: Settings, given: &Overrides) -> Settings {
    let lacks = |names: &[&str]| !names.iter().any(|&name| given.contains_key(name));
    Settings {
        // As in Stable-Baselines3, one rate is for both networks.
        critic_learning_rate: settings.critic_learning_rate.filter(|_| lacks(&["learning_rate"])),
        choice_bonus: if lacks(&["ent_coef", "noise_bonus"]) { settings.choice_bonus } else { 0.0 },
        horizon_doubles_at: settings.horizon_doubles_at.filter(|_| lacks(&["gamma"])),
        fit_action_range: settings.fit_action_range
            && lacks(&["log_std_init"])
            && given.get("init_policy").is_none_or(is_none),
        min_updates: settings.min_updates.filter(|_| lacks(&["n_steps", "batch_size"])),
        ..settings
    }
}

/// All that a default may depend on.
#[derive(Clone, Copy)]
struct Facts<'a> {
    asked: &'a Settings,
    given: &'a Overrides,
}

impl Facts<'_> {
    fn table(self) -> &'static Table {
        match self.asked.update {
            Update::Clipped | Update::User => &CLIPPED,
            Update::KlPenalty => &KL_PENALTY,
            Update::TrustRegion => &TRUST_REGION,
            Update::Natural => &NATURAL,
            Update::Gradient if self.follows_q() => &Q_ACTOR_CRITIC,
            Update::Gradient if self.has_short_rollouts() => &A2C,
            Update::Gradient => &REINFORCE,
        }
    }

    /// Whether plain gradient steps follow a Q critic.
    fn follows_q(self) -> bool {
        self.asked.update == Update::Gradient && self.asked.target == Target::Q
    }

    fn has_short_rollouts(self) -> bool {
        let Settings { update, target, sampling, .. } = *self.asked;
        update == Update::Gradient
            && matches!(target, Target::NStep | Target::Gae)
            && sampling == Sampling::SinglePath
    }

    /// Whether the batch and the damping grow with the horizon.
    fn follows_horizon(self) -> bool {
        let Settings { policy, update, sampling, .. } = *self.asked;
        policy == PolicyKind::Mlp && update != Update::Gradient && sampling == Sampling::SinglePath
    }

    /// A step on pixels costs a hundred times more, and a wide network moves further for the same rate.
    fn for_pixels<T>(self, value: T, otherwise: T) -> T {
        if self.asked.is_convolutional() { value } else { otherwise }
    }

    /// How many times further a parameter of a shallow policy has to move than one of a deep network.
    fn shallow_factor(self) -> Option<f64> {
        match self.asked.policy {
            PolicyKind::Tabular => Some(30.0),
            PolicyKind::Linear => Some(10.0),
            _ => None,
        }
    }

    fn n_envs(self) -> usize {
        match self.asked.algorithm {
            _ if self.given.contains_key("n_envs") => self.asked.n_envs,
            _ if self.asked.is_convolutional() => 16,
            // Their batches are tiny, and longer runs of steps in them matter more than more environments.
            Algorithm::A2c | Algorithm::A3c => 4,
            _ => self.asked.n_envs,
        }
    }

    fn n_steps(self) -> usize {
        let usual = BATCH_STEPS.div_ceil(self.n_envs()).max(32);
        if self.has_short_rollouts() {
            // Targets reach no further than a rollout, and a gait needs them to span a stride.
            160_usize.div_ceil(self.n_envs()).max(5)
        } else if self.follows_q() || self.asked.is_convolutional() && self.asked.takes_minibatches() {
            usual.div_ceil(2)
        } else if self.follows_horizon() {
            // Clipped steps are shorter than a trust region's, so they need more iterations.
            let divisor = if self.asked.takes_minibatches() { 6.0 } else { 3.0 };
            usual * (self.target_reach() / divisor).round().max(1.0) as usize
        } else {
            usual
        }
    }

    fn net_arch(self) -> Vec<usize> {
        match self.asked.policy {
            PolicyKind::Cnn => vec![256],
            PolicyKind::NatureCnn => vec![512],
            PolicyKind::TrpoCnn => vec![20],
            _ => self.asked.net_arch.clone(),
        }
    }

    fn activation(self) -> Activation {
        match self.asked.policy {
            PolicyKind::NatureCnn => Activation::Relu,
            _ => self.for_pixels(Activation::Elu, self.table().activation),
        }
    }

    /// Sharing saves half of the convolutions, unless the critic was given steps of its own.
    fn share_features_extractor(self) -> bool {
        let has_epochs = !self.given.contains_key("n_critic_updates") && self.n_critic_updates() > 0;
        self.asked.is_convolutional()
            && self.asked.can_share()
            && !has_epochs
            && self.asked.critic_learning_rate.is_none()
    }

    /// A far horizon needs targets that reach further than a young critic can see.
    fn lambda_for_horizon(self) -> f64 {
        ((1000.0 - 7500.0 * (1.0 - self.asked.gamma)).round() / 1000.0).clamp(USUAL_LAMBDA, 0.995)
    }

    /// How many times further than usual such targets reach. They are noisier, and a short rollout would cut them off.
    fn target_reach(self) -> f64 {
        (1.0 - USUAL_LAMBDA) / (1.0 - self.lambda_for_horizon())
    }

    fn gae_lambda(self) -> f64 {
        if self.follows_q() { 0.5 } else { self.for_pixels(0.9, self.lambda_for_horizon()) }
    }

    fn learning_rate(self) -> f64 {
        let usual = self.table().learning_rate;
        match (self.shallow_factor(), self.asked.target, self.asked.features) {
            // It is the critic's rate.
            _ if !self.asked.is_first_order() => self.for_pixels(3e-4, usual * self.critic_factor()),
            (None, ..) => self.for_pixels(5e-4, usual),
            // The short steps that a deep policy needs with a Q critic would leave a shallow one standing still.
            (Some(_), Target::Q, FeatureKind::User) => usual * 300.0,
            (Some(factor), Target::Q, _) => usual * (10.0 * factor),
            (Some(factor), ..) => usual * factor,
        }
    }

    /// A critic is shallow too if it shares the policy's basis.
    fn critic_factor(self) -> f64 {
        self.shallow_factor().filter(|_| self.asked.has_basis()).unwrap_or(1.0)
    }

    fn critic_learning_rate(self) -> Option<f64> {
        self.for_pixels(None, self.table().critic_learning_rate.map(|rate| rate * self.critic_factor()))
    }

    fn critic_fit(self) -> Option<(usize, usize)> {
        match self.asked.sampling {
            _ if self.asked.asynchronous => None,
            // The critic learns from the whole trunk, and the policy only from the states with branches.
            Sampling::Vine => Some((8, 128)),
            Sampling::SinglePath => self.table().critic_fit,
        }
    }

    fn n_critic_updates(self) -> usize {
        let epochs = self.critic_fit().map_or(0, |(epochs, _)| epochs);
        if self.shallow_factor().is_some() && !self.asked.is_first_order() {
            8
        } else {
            self.for_pixels(epochs.min(2), epochs)
        }
    }

    fn batch_size(self) -> usize {
        self.for_pixels(None, self.critic_fit()).map_or(self.asked.batch_size, |(_, size)| size)
    }

    /// Steps on noise are as long as those on signal, and would make choices certain before a sparse reward is found.
    fn choice_bonus(self) -> f64 {
        let is_deep = matches!(self.asked.policy, PolicyKind::Mlp | PolicyKind::User);
        if is_deep && self.asked.target == Target::Gae { self.table().noise_bonus } else { 0.0 }
    }

    fn cg_damping(self) -> f64 {
        let usual = self.asked.cg_damping;
        if self.follows_horizon() {
            ((100.0 * usual * self.target_reach()).round() / 100.0).min(2.0)
        } else {
            self.for_pixels(0.1, usual)
        }
    }
}
