//! The settings that are one of a few names.

use surefoot_base::{Result, refuse, suggestion};
use surefoot_nn::{Activation, OptimizerKind};

/// A type whose values users write by name.
pub trait Choice: Copy + PartialEq + 'static {
    /// Every value with its name.
    const ALL: &[(&str, Self)];
    /// The values that only Rust code can make use of, which [`Choice::names`] leaves out.
    const UNLISTED: &[(&str, Self)] = &[];

    /// The value's name.
    fn name(self) -> &'static str {
        Self::ALL.iter().chain(Self::UNLISTED).find(|(_, value)| *value == self).map_or("", |(name, _)| name)
    }

    /// The value called `name`, whatever its case, underscores or hyphens.
    fn from_name(name: &str) -> Option<Self> {
        let plain = |name: &str| name.to_lowercase().replace(['_', '-'], "");
        Self::ALL
            .iter()
            .chain(Self::UNLISTED)
            .find(|(known, _)| plain(known) == plain(name))
            .map(|(_, value)| *value)
    }

    /// Every name.
    fn names() -> Vec<&'static str> {
        Self::ALL.iter().map(|(name, _)| *name).collect()
    }
}

macro_rules! choices {
    ($($(#[$doc:meta])* $choice:ident { $($(#[doc = $help:literal])+ $variant:ident = $name:literal,)+ $(unlisted #[doc = $extra_help:literal] $extra:ident = $extra_name:literal,)? })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $choice {
            $($(#[doc = $help])+ $variant,)+
            $(#[doc = $extra_help] $extra,)?
        }

        impl $choice {
            /// One line about the value.
            pub fn summary(self) -> &'static str {
                match self {
                    $(Self::$variant => concat!($($help),+).trim_ascii(),)+
                    $(Self::$extra => $extra_help.trim_ascii(),)?
                }
            }
        }

        impl Choice for $choice {
            const ALL: &[(&str, Self)] = &[$(($name, Self::$variant),)+];
            const UNLISTED: &[(&str, Self)] = &[$(($extra_name, Self::$extra))?];
        }
    )+};
}

choices! {
    /// A named choice of parts.
    Algorithm {
        /// Whole-episode returns and plain gradient steps (Williams 1992)
        Reinforce = "reinforce",
        /// Plain gradient steps on a learned Q function (Sutton et al. 2000)
        ActorCritic = "actor-critic",
        /// Frequent small steps on short bootstrapped rollouts
        A2c = "a2c",
        /// The same from several threads that do not wait for each other (Mnih et al. 2016)
        A3c = "a3c",
        /// Natural policy gradient (Kakade 2002)
        Npg = "npg",
        /// Trust region policy optimisation (Schulman et al. 2015)
        Trpo = "trpo",
        /// Proximal policy optimisation (Schulman et al. 2017)
        Ppo = "ppo",
        /// Any mix of sampling, target, baseline and update
        PolicyGradient = "policy-gradient",
    }

    /// The family of the policy.
    PolicyKind {
        /// One row of parameters per discrete state
        Tabular = "tabular",
        /// Linear in the observation, or in features of it
        Linear = "linear",
        /// A multilayer perceptron
        Mlp = "mlp",
        /// Convolutions sized for the images, and for speed on a CPU
        Cnn = "cnn",
        /// The three convolutions of Mnih et al. (2015), then 512 units
        NatureCnn = "nature_cnn",
        /// The two 16-channel convolutions of Schulman et al. (2015), then 20 units
        TrpoCnn = "trpo_cnn",
        /// The user's own network
        User = "user",
    }

    /// Where the critic's network comes from.
    CriticKind {
        /// One of the built-in families, to suit the policy
        Builtin = "builtin",
        /// The user's own network
        User = "user",
    }

    /// The order of an image's axes.
    ImageLayout {
        /// The axis that is clearly the shortest holds the channels
        Auto = "auto",
        /// [channels, height, width]
        ChannelsFirst = "channels_first",
        /// [height, width, channels]
        ChannelsLast = "channels_last",
    }

    /// What a linear policy is linear in.
    FeatureKind {
        /// The observation itself
        None = "none",
        /// Overlapping grids of tiles
        Tiles = "tiles",
        /// Cosines of the observation
        Fourier = "fourier",
        /// The user's own φ(s, a)
        User = "user",
    }

    /// How actions are tried.
    Sampling {
        /// One action in each state of ordinary trajectories
        SinglePath = "single_path",
        /// Several actions from snapshots of some states
        Vine = "vine",
    }

    /// Where a vine's first actions come from.
    Proposal {
        /// The policy
        Policy = "policy",
        /// Every allowed action alike
        Uniform = "uniform",
    }

    /// How a vine's branches are combined.
    VineEstimator {
        /// Try all actions if there are no more than `vine_actions`, and else self-normalise
        Auto = "auto",
        /// One branch per action, weighted by its probability
        AllActions = "all_actions",
        /// Sampled branches, weighted by importance and normalised within the state
        SelfNormalized = "self_normalized",
    }

    /// The estimate of an action's worth.
    Target {
        /// The return of the whole episode
        Trajectory = "trajectory",
        /// The return from the action on
        RewardToGo = "reward_to_go",
        /// A few rewards, then the critic's value
        NStep = "n_step",
        /// Generalised advantage estimation
        Gae = "gae",
        /// A Q function learned by expected SARSA
        Q = "q",
    }

    /// What is subtracted from the target.
    Baseline {
        /// Nothing
        None = "none",
        /// The running mean of earlier targets
        Mean = "mean",
        /// A least-squares fit to the previous batch
        Linear = "linear",
        /// The critic's value of the state
        Value = "value",
        /// The user's own f(s)
        User = "user",
    }

    /// How samples become new parameters.
    Update {
        /// One step of the optimiser
        Gradient = "gradient",
        /// A natural gradient step of a set predicted KL
        Natural = "natural",
        /// A natural gradient step, shortened until it improves within the KL bound
        TrustRegion = "trust_region",
        /// Epochs of steps on the surrogate less a multiple of the KL
        KlPenalty = "kl_penalty",
        /// Epochs of steps on the clipped surrogate
        Clipped = "clipped",
        unlisted
        /// The user's own rule, written in Rust
        User = "user",
    }

    /// How a quantity changes over `schedule_steps`.
    Schedule {
        /// It stays as it is
        Constant = "constant",
        /// It falls in a straight line, and stays at a fiftieth of its start
        Linear = "linear",
    }
}

impl Algorithm {
    /// The algorithm called `name`.
    pub fn find(name: &str) -> Result<Self> {
        let Some(algorithm) = Self::from_name(name) else {
            refuse!(
                "unknown algorithm `{name}` (known: {}){}",
                Self::names().join(", "),
                suggestion(name, Self::names())
            );
        };
        Ok(algorithm)
    }
}

impl Choice for Activation {
    const ALL: &[(&str, Self)] = &[("tanh", Self::Tanh), ("relu", Self::Relu), ("elu", Self::Elu)];
}

impl Choice for OptimizerKind {
    const ALL: &[(&str, Self)] = &[("adam", Self::Adam), ("rmsprop", Self::RmsProp), ("sgd", Self::Sgd)];
}

impl Schedule {
    /// The share of the starting value at `progress`, which runs from 0 to 1 and beyond.
    pub fn factor(self, progress: f64) -> f64 {
        match self {
            Self::Constant => 1.0,
            Self::Linear => (1.0 - progress).max(0.02),
        }
    }
}
