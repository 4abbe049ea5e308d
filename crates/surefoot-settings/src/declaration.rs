//! Every setting, declared once: its help, type, starting default, range, where it applies, and
//! whether it can change in mid-run.
//!
//! The flag, the TOML key, the Python keyword and the reference page all come from here.

use std::path::PathBuf;

use serde_json::Value;
use surefoot_base::{Error, Result, cores, suggestion};
use surefoot_nn::{Activation, Filter, OptimizerKind};

use crate::choices::*;
use crate::range::Range::{self, Above, Any, AtLeast, Share, Within};
use crate::value::SettingValue;

/// The description of one setting.
pub struct Setting {
    /// The TOML key and Python keyword; the flag has hyphens for its underscores.
    pub name: &'static str,
    /// The heading that it is listed under.
    pub group: &'static str,
    /// What it does.
    pub help: &'static str,
    /// Where it applies, or nothing if everywhere.
    pub scope: &'static str,
    /// Whether a run under way can take another value.
    pub can_change: bool,
    /// The value that a flag's text stands for.
    pub parse: fn(&str) -> Value,
    applies: fn(&Settings) -> bool,
    range: Range,
    expected: fn() -> String,
    has_type: fn(&Value) -> bool,
    get: fn(&Settings) -> Value,
    set: fn(&mut Settings, &Value) -> Option<()>,
}

impl Setting {
    /// The setting called `name`.
    pub fn find(name: &str) -> Result<&'static Self> {
        SETTINGS.iter().find(|setting| setting.name == name).ok_or_else(|| {
            let hint = suggestion(name, SETTINGS.iter().map(|setting| setting.name));
            Error::WrongType(format!("unknown setting `{name}`{hint}"))
        })
    }

    /// The values that it takes, in words.
    pub fn accepts(&self) -> String {
        format!("{}{}", (self.expected)(), self.range)
    }

    /// Its value in `settings`.
    pub fn value(&self, settings: &Settings) -> Value {
        (self.get)(settings)
    }

    /// Whether it has any effect under `settings`.
    pub fn applies(&self, settings: &Settings) -> bool {
        (self.applies)(settings)
    }

    /// Sets it in `settings`, if `value` has its type and lies in its range.
    pub fn assign(&self, settings: &mut Settings, value: &Value) -> Result<()> {
        if self.range.allows(value) && (self.set)(settings, value).is_some() {
            return Ok(());
        }
        let message = format!("{} must be {}, not {value}", self.name, self.accepts());
        Err(if (self.has_type)(value) { Error::Invalid(message) } else { Error::WrongType(message) })
    }
}

/// When a setting has any effect: in words, and as a test.
type Scope = (&'static str, fn(&Settings) -> bool);

const ALWAYS: Scope = ("", |_| true);
const MLP: Scope = ("built-in networks", |s| {
    s.has_hidden_layers() || s.has_builtin_critic() && (!s.has_basis() || s.target == Target::Q)
});
const CNN: Scope = ("convolutional networks", |s| {
    s.is_convolutional() || s.policy == PolicyKind::User && s.has_builtin_critic()
});
const IMAGES: Scope =
    ("convolutional networks and your own", |s| s.is_convolutional() || s.policy == PolicyKind::User);
const NETWORKS: Scope = ("policies other than tables and features", |s| {
    s.policy != PolicyKind::Tabular && s.features == FeatureKind::None
});
const EVALUATION: Scope = ("runs with eval_freq", |s| s.eval_freq.is_some());
const TILES: Scope = ("tile features", |s| s.features == FeatureKind::Tiles);
const FOURIER: Scope = ("Fourier features", |s| s.features == FeatureKind::Fourier);
const STEPS: Scope = ("bootstrapped targets, without n_episodes", |s| s.n_episodes.is_none());
const LARGE_BATCHES: Scope =
    ("updates other than gradient, on single paths of n_steps", Settings::can_split_iterations);
const SINGLE_PATH: Scope = ("single-path sampling", |s| s.sampling == Sampling::SinglePath);
const VINE: Scope = ("vine sampling", |s| s.sampling == Sampling::Vine);
const CUT_VINE: Scope =
    ("vine sampling with a bootstrapped target", |s| s.sampling == Sampling::Vine && s.bootstraps());
const N_STEP: Scope = ("the n_step target", |s| s.target == Target::NStep);
const LAMBDA: Scope = ("the gae and q targets", |s| matches!(s.target, Target::Gae | Target::Q));
const PER_STEP: Scope = ("targets other than trajectory", |s| s.target != Target::Trajectory);
const OPTIMIZER: Scope = ("first-order updates and critics", |s| s.is_first_order() || s.has_critic());
const GRADIENT: Scope = ("the gradient update", |s| s.update == Update::Gradient);
const EPOCHS: Scope = ("the clipped and kl_penalty updates", Settings::has_epochs);
const MINIBATCHES: Scope =
    ("updates and critics that take epochs", |s| s.takes_minibatches() || s.fits_critic_apart());
const CLIPPED: Scope = ("the clipped update", |s| s.update == Update::Clipped);
const PENALTY: Scope = ("the kl_penalty update", |s| s.update == Update::KlPenalty);
const KL: Scope = ("updates other than gradient", |s| !matches!(s.update, Update::Gradient | Update::User));
const SIZED: Scope = ("the natural, trust_region and kl_penalty updates", |s| {
    !s.is_first_order() || s.update == Update::KlPenalty
});
const FISHER: Scope = ("the natural and trust_region updates", |s| !s.is_first_order());
const SEARCH: Scope = ("the trust_region update", |s| s.update == Update::TrustRegion);
const CRITIC: Scope = ("runs with a critic", Settings::has_critic);
const JOINT_CRITIC: Scope =
    ("a critic that trains with the policy", |s| s.has_critic() && !s.fits_critic_apart());
const OWN_RATE: Scope = ("first-order updates with a critic of its own", |s| {
    s.is_first_order() && s.has_critic() && !s.share_features_extractor
});

/// Whether a setting can change in mid-run. The parts are then made anew, but not the networks, the environments
/// or the saved state.
const CHANGEABLE: bool = true;
const FIXED: bool = false;

macro_rules! settings {
    ($($group:literal { $($(#[doc = $help:literal])+ $name:ident: $kind:ty = $default:expr, $range:expr, $scope:expr, $can_change:expr;)+ })+) => {
        /// Everything that shapes a run. Start from [`Settings::new`], or from names with [`Settings::resolve`].
        #[derive(Clone, Debug, PartialEq)]
        pub struct Settings {
            /// The algorithm that chose the parts and defaults.
            pub algorithm: Algorithm,
            $($($(#[doc = $help])+ pub $name: $kind,)+)+
        }

        impl Settings {
            /// The declared values, which `defaults.rs` adapts.
            pub(crate) fn declared(algorithm: Algorithm) -> Self {
                Self { algorithm, $($($name: $default,)+)+ }
            }
        }

        /// Every setting.
        pub const SETTINGS: &[Setting] = &[$($(Setting {
            name: stringify!($name),
            group: $group,
            help: concat!($($help),+).trim_ascii(),
            scope: $scope.0,
            applies: $scope.1,
            can_change: $can_change,
            range: { let range: Range = $range; range },
            expected: <$kind>::expected,
            has_type: <$kind>::has_type,
            parse: <$kind>::parse,
            get: |settings| settings.$name.write(),
            set: |settings, value| <$kind>::read(value).map(|value| settings.$name = value),
        },)+)+];
    };
}

settings! {
    "Run" {
        /// Fixes every random choice
        seed: u64 = 0, Within(0.0, 9e18), ALWAYS, FIXED;
        /// The most threads for the networks and built-in environments; by default one per core
        threads: usize = cores(), Within(1.0, 1024.0), ALWAYS, FIXED;
        /// Processes for Python environments, or 0 for this one; by default whichever is faster
        workers: Option<usize> = None, Within(0.0, 1024.0), ALWAYS, FIXED;
        /// Collect on Ray: auto, local, or a cluster's address; workers is then the number of actors
        ray: Option<String> = None, Any, ALWAYS, FIXED;
        /// The run folder; on the command line, by default a new one under runs
        out: Option<PathBuf> = None, Any, ALWAYS, FIXED;
        /// Replace the run that the folder already holds
        overwrite: bool = false, Any, ALWAYS, FIXED;
        /// Seconds between checkpoints in the run folder; 0 saves at every record
        checkpoint_seconds: f64 = 30.0, AtLeast(0.0), ALWAYS, CHANGEABLE;
        /// The steps over which schedules run; by default each budget sets them anew
        schedule_steps: Option<u64> = None, AtLeast(1.0), ALWAYS, CHANGEABLE;
        /// Evaluate every this many steps, and keep the best policy
        eval_freq: Option<u64> = None, AtLeast(1.0), ALWAYS, CHANGEABLE;
        /// Episodes in each such evaluation
        n_eval_episodes: usize = 10, Within(1.0, 1e6), EVALUATION, CHANGEABLE;
        /// Stop when such an evaluation reaches this mean return
        target_return: Option<f64> = None, Any, ALWAYS, CHANGEABLE;
    }
    "Environment" {
        /// Environments that run side by side
        n_envs: usize = 8, Within(1.0, 1e6), ALWAYS, FIXED;
        /// Steps per environment per iteration
        n_steps: usize = 128, Within(1.0, 1e9), STEPS, FIXED;
        /// Split the iterations of a small budget, and their minibatches, into up to 8 parts, so that it gets this
        /// many updates; by default none once n_steps or batch_size is set
        min_updates: Option<u64> = Some(32), Within(1.0, 1e9), LARGE_BATCHES, FIXED;
        /// Whole episodes per environment per iteration, in place of n_steps
        n_episodes: Option<usize> = None, Within(1.0, 1e7), ALWAYS, FIXED;
        /// Truncate episodes after this many steps, in place of the environment's own limit
        max_episode_steps: Option<u64> = None, AtLeast(1.0), ALWAYS, FIXED;
        /// Show the policy this many of the latest observations; for Atari, by default 4
        frame_stack: usize = 1, Within(1.0, 1024.0), ALWAYS, FIXED;
        /// Learn from rewards cut to the range -1 to 1, which is the default for Atari; scores stay raw
        clip_rewards: bool = false, Any, ALWAYS, FIXED;
        /// Learn as if an episode ended when `info["lost_life"]` is true, which is the default for Atari;
        /// scores stay those of whole games
        terminal_on_life_loss: bool = false, Any, ALWAYS, FIXED;
        /// Obey the environment's action masks
        action_masking: bool = true, Any, ALWAYS, FIXED;
        /// Keys of a Python environment's `info` to log at the end of each episode
        info_keys: Vec<String> = Vec::new(), Any, ALWAYS, FIXED;
        /// Seconds after which a Python environment's step counts as hung
        step_timeout: Option<f64> = None, Above(0.0), ALWAYS, FIXED;
        /// Replace a Python environment that crashes or hangs, and go on
        restart_crashed: bool = false, Any, ALWAYS, FIXED;
    }
    "Policy" {
        /// The family of the policy; by default cnn for observations with images of bytes
        policy: PolicyKind = PolicyKind::Mlp, Any, ALWAYS, FIXED;
        /// The widths of the hidden layers, for the policy and for the critic
        net_arch: Vec<usize> = vec![64, 64], Within(1.0, 65536.0), MLP, FIXED;
        /// The nonlinearity of the hidden layers
        activation: Activation = Activation::Tanh, Any, MLP, FIXED;
        /// The convolutions before those layers; by default the family's own
        conv_layers: Vec<Filter> = Vec::new(), Any, CNN, FIXED;
        /// The order of the axes of each image
        image_layout: ImageLayout = ImageLayout::Auto, Any, IMAGES, FIXED;
        /// The critic's network; in Python, pass a torch module
        critic: CriticKind = CriticKind::Builtin, Any, CRITIC, FIXED;
        /// Make the value one more output of the policy's network; the default for images, where the update allows it
        share_features_extractor: bool = false, Any, CRITIC, FIXED;
        /// Let the networks learn in PyTorch on this device, such as cuda, mps or cpu; none is Surefoot's own kernels,
        /// and auto a GPU for large networks
        device: Option<String> = None, Any, NETWORKS, FIXED;
        /// What a linear policy is linear in
        features: FeatureKind = FeatureKind::None, Any, ALWAYS, FIXED;
        /// Overlapping grids
        n_tilings: usize = 8, Within(1.0, 1024.0), TILES, FIXED;
        /// Tiles across each dimension of a grid
        n_tiles: usize = 8, Within(1.0, 65536.0), TILES, FIXED;
        /// The highest frequency in each dimension
        fourier_order: usize = 3, Within(1.0, 1024.0), FOURIER, FIXED;
        /// The starting log standard deviation of continuous actions, whose working range counts as -1 to 1
        log_std_init: f64 = -0.6, Within(-20.0, 20.0), ALWAYS, FIXED;
        /// Where the bounds of continuous actions are wide or missing, try sizes of action before training, and work in the
        /// range that earns most; by default false once log_std_init is set
        fit_action_range: bool = true, Any, ALWAYS, FIXED;
        /// A policy file to start from, for fine-tuning; it decides the network
        init_policy: Option<PathBuf> = None, Any, ALWAYS, FIXED;
        /// Standardise observations by their running mean and deviation
        normalize_observations: bool = true, Any, ALWAYS, FIXED;
    }
    "Estimate" {
        /// The discount factor
        gamma: f64 = 0.992, Within(0.0, 1.0), ALWAYS, CHANGEABLE;
        /// The step by which the horizon 1/(1 - gamma) has doubled, growing from half as many steps on; by default
        /// none once gamma is set
        horizon_doubles_at: Option<u64> = None, AtLeast(1.0), SINGLE_PATH, CHANGEABLE;
        /// The estimate of an action's worth
        target: Target = Target::Gae, Any, ALWAYS, FIXED;
        /// What is subtracted from the target
        baseline: Baseline = Baseline::Value, Any, ALWAYS, FIXED;
        /// How far targets look before trusting the critic: 0 is one step, 1 is the whole rollout; by
        /// default it rises with a gamma above 0.992
        gae_lambda: f64 = 0.94, Within(0.0, 1.0), LAMBDA, CHANGEABLE;
        /// Rewards in a target before the critic takes over
        bootstrap_steps: usize = 20, AtLeast(1.0), N_STEP, CHANGEABLE;
        /// Weight step t of an episode by gamma^t, which is unbiased but usually learns worse
        discount_gradient: bool = false, Any, PER_STEP, FIXED;
        /// Measure values and advantages in units of the targets' running size; nothing is clipped
        normalize_rewards: bool = true, Any, ALWAYS, FIXED;
        /// Remove the error that the critic makes on all of a batch's states alike, without waiting for gradient steps
        recenter_values: bool = true, Any, CRITIC, FIXED;
        /// Standardise the advantages of each batch
        normalize_advantage: bool = true, Any, ALWAYS, CHANGEABLE;
        /// How actions are tried
        sampling: Sampling = Sampling::SinglePath, Any, ALWAYS, FIXED;
        /// The share of trunk states that get branches
        vine_fraction: f64 = 0.125, Share, VINE, FIXED;
        /// Branches per state
        vine_actions: usize = 4, Within(2.0, 4096.0), VINE, FIXED;
        /// Steps in a branch before the critic takes over
        vine_length: usize = 16, AtLeast(1.0), CUT_VINE, FIXED;
        /// Where the branches' first actions come from
        vine_proposal: Proposal = Proposal::Policy, Any, VINE, FIXED;
        /// How the branches are combined
        vine_estimator: VineEstimator = VineEstimator::Auto, Any, VINE, FIXED;
        /// Give the branches of a state one random stream
        common_random_numbers: bool = true, Any, VINE, FIXED;
    }
    "Update" {
        /// How samples become new parameters
        update: Update = Update::Gradient, Any, ALWAYS, FIXED;
        /// Let each thread or worker update the shared parameters without waiting for the others
        asynchronous: bool = false, Any, GRADIENT, FIXED;
        /// The rule for first-order steps
        optimizer: OptimizerKind = OptimizerKind::Adam, Any, OPTIMIZER, FIXED;
        /// The optimiser's step size; with natural and trust_region updates, the critic's
        learning_rate: f64 = 1e-3, Within(0.0, 1e6), OPTIMIZER, CHANGEABLE;
        /// How the learning rates change
        lr_schedule: Schedule = Schedule::Linear, Any, OPTIMIZER, CHANGEABLE;
        /// The length to which longer gradients are cut
        max_grad_norm: Option<f64> = Some(0.5), Above(0.0), OPTIMIZER, CHANGEABLE;
        /// States in a minibatch
        batch_size: usize = 256, AtLeast(1.0), MINIBATCHES, CHANGEABLE;
        /// Passes over each batch
        n_epochs: usize = 10, Within(1.0, 1e6), EPOCHS, CHANGEABLE;
        /// How far the probability ratio may move from 1 and still be rewarded
        clip_range: f64 = 0.2, Above(0.0), CLIPPED, CHANGEABLE;
        /// The weight of the KL penalty; the starting weight if target_kl is set
        kl_coef: f64 = 1.0, Within(0.0, 1e9), PENALTY, FIXED;
        /// The KL per iteration: a trust region's bound, a natural step's size, what a penalty adapts to, or
        /// two thirds of where clipped epochs stop early
        target_kl: Option<f64> = None, Above(0.0), KL, CHANGEABLE;
        /// How target_kl changes
        kl_schedule: Schedule = Schedule::Constant, Any, SIZED, CHANGEABLE;
        /// The weight of the entropy bonus
        ent_coef: f64 = 0.0, Within(-1e6, 1e6), ALWAYS, CHANGEABLE;
        /// The weight of a bonus that keeps continuous actions noisy, as a share of the advantages' deviation;
        /// it falls on the linear schedule, and with more than three actions
        noise_bonus: f64 = 0.045, Within(0.0, 1e6), ALWAYS, CHANGEABLE;
        /// The same for the entropy of discrete actions; by default 0 once ent_coef or noise_bonus is set
        choice_bonus: f64 = 0.0, Within(0.0, 1e6), ALWAYS, CHANGEABLE;
        /// The most that one step may change the log-probability of a discrete action, in any one state
        max_log_ratio: Option<f64> = Some(2.0), Above(0.0), FISHER, CHANGEABLE;
        /// Conjugate-gradient steps
        cg_max_steps: usize = 15, Within(1.0, 1e6), FISHER, CHANGEABLE;
        /// Added to the Fisher matrix's diagonal
        cg_damping: f64 = 0.3, Within(0.0, 1e9), FISHER, CHANGEABLE;
        /// The share of the batch in Fisher products
        fisher_fraction: f64 = 0.5, Share, FISHER, CHANGEABLE;
        /// Step lengths to try
        line_search_max_iter: usize = 10, Within(1.0, 1e4), SEARCH, CHANGEABLE;
        /// Each length as a share of the one before
        line_search_shrinking_factor: f64 = 0.8, Share, SEARCH, FIXED;
        /// Passes of the critic alone over each batch; with 0, first-order updates train it together with the policy
        n_critic_updates: usize = 0, Within(0.0, 1e6), CRITIC, FIXED;
        /// The weight of the critic's loss beside the policy's
        vf_coef: f64 = 0.5, Within(0.0, 1e9), JOINT_CRITIC, CHANGEABLE;
        /// The critic's step size, or none for learning_rate, which is the default once that is set
        critic_learning_rate: Option<f64> = None, Within(0.0, 1e6), OWN_RATE, CHANGEABLE;
    }
}
