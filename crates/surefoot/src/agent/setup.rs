//! Putting an agent together.

use std::time::Instant;

use surefoot_base::{Result, Watch, cores, refuse};
use surefoot_env::random;
use surefoot_nn::ThreadPool;
use surefoot_settings::Settings;

use super::info_keys::InfoKeys;
use super::store::RunStore;
use super::{Agent, Batch};
use crate::collect::Collector;
use crate::environment::Environment;
use crate::parts::{Parts, adopt_policy, new_learner, new_policy};
use crate::policy::Policy;
use crate::run::RunFolder;
use crate::run::checkpoint::Checkpoint;
use crate::streams::Stream;
use crate::user_code::UserCode;

/// The most memory that one iteration's batch may need.
const MAX_BATCH_BYTES: f64 = 16e9;

impl Agent {
    /// An untrained agent.
    pub fn new(env: Environment, settings: Settings) -> Result<Self> {
        Self::with_code(env, settings, UserCode::default(), &())
    }

    /// An untrained agent that uses the user's own features or baseline.
    pub fn with_code(
        env: Environment,
        settings: Settings,
        code: UserCode,
        watch: &dyn Watch,
    ) -> Result<Self> {
        settings.check()?;
        let code = code.fitted(&settings)?;
        let folder =
            settings.out.as_deref().map(|path| RunFolder::create(path, settings.overwrite)).transpose()?;
        Self::assemble(env.for_run(settings.seed, None)?, settings, code, folder, None, watch)
    }

    pub(super) fn assemble(
        env: Environment,
        mut settings: Settings,
        code: UserCode,
        folder: Option<RunFolder>,
        checkpoint: Option<Checkpoint>,
        watch: &dyn Watch,
    ) -> Result<Self> {
        let start = settings.init_policy.as_deref().filter(|_| checkpoint.is_none());
        let start = start.map(|path| Policy::load_with(path, &code)).transpose()?;
        start.iter().for_each(|policy| adopt_policy(&mut settings, policy));
        check_evaluation(&settings, &env)?;
        check_memory(&settings, 0)?;
        let workers = match settings.ray.clone() {
            Some(address) => env.0.cluster(&address)?.workers(&mut settings, code.features.as_ref())?,
            None => env.0.workers(&mut settings, code.features.as_ref())?,
        };
        let collector = Collector::new(workers, settings.n_envs, watch)?;
        let (learner, envs) = match checkpoint {
            Some(Checkpoint { learner, envs, .. }) => (learner, Some(envs)),
            None => {
                let rng = &mut random::stream(Stream::Weights.seed(settings.seed));
                let policy = new_policy(&settings, env.0.name(), &collector.spec, &code, start, rng)?;
                (new_learner(&settings, policy, &code, rng)?, None)
            }
        };
        let policy = &learner.policy;
        policy.check_fit(&collector.spec)?;
        if policy.description.frame_stack.unwrap_or(1) != settings.frame_stack {
            refuse!("the policy was not trained with a frame_stack of {}", settings.frame_stack);
        }
        let parts = Parts::new(&settings, &policy.layout, &code)?;
        let (vine, layout) = (parts.plan.vine, &policy.layout);
        let floats = 4 * layout.width + vine.map_or(1, |vine| vine.actions) * (layout.action_width + 3);
        check_memory(
            &settings,
            2 * policy.encoder.stored_width().bytes()
                + policy.encoder.width.bytes()
                + floats * size_of::<f32>(),
        )?;
        let threads = if settings.asynchronous { collector.workers.len() } else { settings.threads };
        let mut agent = Self {
            parts,
            pool: ThreadPool::new(threads).on_cores(cores()),
            buffers: Default::default(),
            batch: Batch::default(),
            refresh: None,
            snapshots_checked: false,
            budget: None,
            history: Vec::new(),
            episodes: Default::default(),
            first_returns: Vec::new(),
            folder: None,
            notices: Vec::new(),
            info_keys: InfoKeys::new(settings.info_keys.clone()),
            settings,
            env,
            code,
            learner,
            collector,
        };
        if vine.is_some() {
            agent.check_snapshots(watch)?;
        }
        if let Some(folder) = folder {
            let are_envs_ahead = envs.is_some();
            let envs = envs.map_or_else(|| agent.collector.state(watch), Ok)?;
            agent.folder = Some(RunStore {
                folder,
                envs,
                are_envs_ahead,
                saved_at: Instant::now(),
                unsaved: true,
                report: None,
                reported: 0,
            });
        }
        Ok(agent)
    }

    pub(super) fn check_snapshots(&mut self, watch: &dyn Watch) -> Result<()> {
        let fault = self.collector.check_snapshots(&self.learner.policy.ignoring_observations(), watch)?;
        self.snapshots_checked = true;
        match fault.filter(|_| self.parts.plan.vine.is_some()) {
            Some(fault) => refuse!("vine sampling needs snapshots of the environment, but {fault}"),
            None => Ok(()),
        }
    }
}

pub(super) fn check_evaluation(settings: &Settings, env: &Environment) -> Result<()> {
    if settings.eval_freq.is_some() && !env.0.is_renewable() {
        refuse!(
            "periodic evaluation needs environments of its own: pass a name or a function that makes one"
        );
    }
    Ok(())
}

/// Refuses a batch that could not fit in memory, given the bytes that a step needs beyond the fixed ones.
fn check_memory(settings: &Settings, step_bytes: usize) -> Result<()> {
    let (name, each) =
        settings.n_episodes.map_or(("n_steps", settings.n_steps), |episodes| ("n_episodes", episodes));
    let bytes = settings.n_envs as f64 * each as f64 * (step_bytes as f64 + 48.0);
    if bytes > MAX_BATCH_BYTES {
        refuse!(
            "a batch of n_envs × {name} would need {:.0} GB, and the limit is {:.0} GB",
            bytes / 1e9,
            MAX_BATCH_BYTES / 1e9
        );
    }
    // Reserving touches no memory, and a failure later would end the process.
    if Vec::<u8>::new().try_reserve_exact(bytes as usize).is_err() {
        refuse!(
            "a batch of n_envs × {name} would need {:.1} GB, which is more than this process may have",
            bytes / 1e9
        );
    }
    Ok(())
}
