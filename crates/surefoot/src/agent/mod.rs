//! The agent: one loop of collect, estimate, update and record, with the parts that the settings name.

mod action_size;
mod asynchronous;
mod batch;
mod diagnostics;
mod info_keys;
mod learn;
mod probe;
mod resume;
mod round;
mod setup;
mod value_function;
mod warm_up;

use std::collections::VecDeque;
use std::path::Path;
use std::time::Instant;

pub use batch::Batch;
pub use resume::Resumable;
use surefoot_nn::ThreadPool;
pub use value_function::ValueFunction;

use crate::collect::{Crew, EnvState, Episode, Plan};
use crate::environment::Environment;
use crate::error::Result;
use crate::learner::Learner;
use crate::policy::Policy;
use crate::run::{Record, RunFolder};
use crate::settings::Settings;
use crate::update::Updater;
use crate::user_code::UserCode;

/// A policy, its environments, and the means to improve it.
///
/// ```
/// use surefoot::{Agent, Algorithm, Environment, EvalOptions, Settings, evaluate};
///
/// let env = Environment::builtin("CartPole-v1")?;
/// let mut agent = Agent::new(env.clone(), Settings::new(Algorithm::Trpo))?;
/// agent.learn(100_000)?;
/// assert!(evaluate(agent.policy(), &env, EvalOptions::default(), &())?.mean > 475.0);
/// # Ok::<(), surefoot::Error>(())
/// ```
pub struct Agent {
    settings: Settings,
    env: Environment,
    code: UserCode,
    plan: Plan,
    learner: Learner,
    crew: Crew,
    pool: ThreadPool,
    updater: Updater,
    /// The memory for the loop's own batches.
    batch: Batch,
    /// The policy before and after its normaliser was last refreshed, until the move has been reported.
    refresh: Option<(Policy, Policy)>,
    snapshots_checked: bool,
    /// The steps at which learning stops.
    budget: Option<u64>,
    history: Vec<Record>,
    episodes: VecDeque<Episode>,
    /// The returns from before anything was learned.
    first_returns: Vec<f64>,
    folder: Option<Saving>,
    notices: Vec<String>,
    info_keys: info_keys::InfoKeys,
}

/// What an agent with a run folder keeps in order to save at any moment.
struct Saving {
    folder: RunFolder,
    /// The environments at the end of the last whole round.
    envs: Vec<EnvState>,
    /// Whether the environments have run on from there, in a round that failed.
    strayed: bool,
    saved_at: Instant,
    /// Whether anything has changed since then.
    unsaved: bool,
    /// The records that the folder's report shows.
    reported: usize,
}

impl Agent {
    /// The settings, with everything that was left to the agent filled in.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The policy as it is now.
    pub fn policy(&self) -> &Policy {
        &self.learner.policy
    }

    /// The policy that did best in periodic evaluation.
    pub fn best_policy(&self) -> Option<&Policy> {
        self.learner.best.as_ref()
    }

    /// The environment steps taken in training.
    pub fn steps(&self) -> u64 {
        self.learner.ledger.steps
    }

    /// The total of steps that the run is meant to reach.
    pub fn budget(&self) -> Option<u64> {
        self.budget
    }

    /// Every record so far.
    pub fn history(&self) -> &[Record] {
        &self.history
    }

    /// The latest episodes, up to 10,000. A run folder has them all.
    pub fn episodes(&self) -> &VecDeque<Episode> {
        &self.episodes
    }

    /// The run folder.
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_ref().map(|saving| saving.folder.path.as_path())
    }

    /// Things that the user should be told, each returned once.
    pub fn take_notices(&mut self) -> Vec<String> {
        self.notices.extend(self.folder.iter_mut().flat_map(|saving| saving.folder.take_notices()));
        std::mem::take(&mut self.notices)
    }

    /// Replaces the policy's [parameters](Policy::parameters).
    pub fn set_parameters(&mut self, values: &[f32]) -> Result<()> {
        self.folder.iter_mut().for_each(|saving| saving.unsaved = true);
        self.learner.policy.set_parameters(values)?;
        // They mean actions in the present range.
        self.settings.fit_action_range &= self.steps() > 0;
        Ok(())
    }

    /// A copy of the critic, if there is one, which can be asked while the agent goes on.
    pub fn value_function(&self) -> Option<ValueFunction> {
        Some(ValueFunction {
            critic: self.learner.critic.clone()?,
            policy: self.policy().clone(),
            offset: self.learner.value_offset(&self.settings),
        })
    }
}
