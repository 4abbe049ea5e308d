//! The agent: one loop of collect, estimate, update and record, with the parts that the settings name.
//!
//! `learn.rs` runs rounds up to a budget, `round.rs` makes each round a transaction, `iteration.rs` is the loop's
//! body, and `record.rs` computes the figures that are logged.

mod action_size;
mod asynchronous;
mod batch;
mod environments;
mod gradient_sample;
mod info_keys;
mod iteration;
mod learn;
mod record;
mod resume;
mod round;
mod round_summary;
mod setup;
mod store;
mod value_function;
mod warm_up;

use std::collections::VecDeque;
use std::path::Path;

use surefoot_base::Result;
use surefoot_nn::ThreadPool;
use surefoot_settings::Settings;

use self::store::RunStore;
use crate::collect::{Collector, Episode};
use crate::environment::Environment;
use crate::learner::Learner;
use crate::parts::Parts;
use crate::policy::Policy;
use crate::run::Record;
use crate::update::UpdateBuffers;
use crate::user_code::UserCode;

pub use batch::Batch;
pub use resume::Resumable;
pub use value_function::ValueFunction;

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
    parts: Parts,
    learner: Learner,
    collector: Collector,
    pool: ThreadPool,
    buffers: UpdateBuffers,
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
    folder: Option<RunStore>,
    notices: Vec<String>,
    info_keys: info_keys::InfoKeys,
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
        self.learner.progress.steps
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
        self.folder.as_ref().map(|store| store.folder.path.as_path())
    }

    /// Things that the user should be told, each returned once.
    pub fn take_notices(&mut self) -> Vec<String> {
        self.notices.extend(self.folder.iter_mut().flat_map(|store| store.folder.take_notices()));
        std::mem::take(&mut self.notices)
    }

    /// Replaces the policy's [parameters](Policy::parameters).
    pub fn set_parameters(&mut self, values: &[f32]) -> Result<()> {
        self.folder.iter_mut().for_each(|store| store.unsaved = true);
        self.learner.policy.set_parameters(values)?;
        // They mean actions in the present range.
        self.settings.fit_action_range &= self.steps() > 0;
        Ok(())
    }

    /// A copy of the critic, if there is one, which can be asked while the agent goes on.
    pub fn value_function(&self) -> Option<ValueFunction> {
        Some(ValueFunction {
            critic: self.learner.values.critic.clone()?,
            policy: self.policy().clone(),
            offset: self
                .learner
                .values
                .statistics
                .rewards
                .value_offset(self.parts.estimator.discount.at(self.steps())),
        })
    }
}
