//! Putting an agent together.

use std::time::Instant;

use surefoot_env::random;
use surefoot_nn::ThreadPool;

use super::{Agent, Batch, Saving};
use crate::collect::{Crew, Plan, Quota, VinePlan};
use crate::environment::Environment;
use crate::error::{Result, refuse};
use crate::learner::Learner;
use crate::policy::{Architecture, Description, MAX_PARAMETERS, Policy, digit_base, images};
use crate::run::RunFolder;
use crate::run::checkpoint::Checkpoint;
use crate::settings::{CriticKind, Sampling, Settings, cores};
use crate::streams::Stream;
use crate::user_code::UserCode;
use crate::watch::Watch;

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
        start.iter().for_each(|policy| adopt(&mut settings, policy));
        check_evaluation(&settings, &env)?;
        check_memory(&settings, 0)?;
        let collectors = match settings.ray.clone() {
            Some(address) => env.0.cluster(&address)?.collectors(&mut settings, code.features.as_ref())?,
            None => env.0.collectors(&mut settings, code.features.as_ref())?,
        };
        let crew = Crew::new(collectors, settings.n_envs, watch)?;
        let (learner, envs) = match checkpoint {
            Some(Checkpoint { learner, envs, .. }) => (learner, Some(envs)),
            None => (fresh_learner(&env, &crew, &settings, &code, start)?, None),
        };
        let policy = &learner.policy;
        policy.check_fit(&crew.spec)?;
        if policy.description.frame_stack.unwrap_or(1) != settings.frame_stack {
            refuse!("the policy was not trained with a frame_stack of {}", settings.frame_stack);
        }
        let vine = (settings.sampling == Sampling::Vine)
            .then(|| VinePlan::new(&settings, &policy.family))
            .transpose()?;
        let trials = vine.map_or(1, |vine| vine.actions) * (policy.family.action_width + 3);
        check_memory(
            &settings,
            2 * policy.encoder.stored_width() + policy.encoder.width + 4 * policy.family.width + trials,
        )?;
        let threads = if settings.asynchronous { crew.members.len() } else { settings.threads };
        let mut agent = Self {
            plan: Plan {
                quota: settings.n_episodes.map_or(Quota::Steps(settings.n_steps), Quota::Episodes),
                vine,
            },
            pool: ThreadPool::new(threads).on_cores(cores()),
            updater: Default::default(),
            batch: Batch::default(),
            refresh: None,
            snapshots_checked: false,
            budget: None,
            history: Vec::new(),
            episodes: Default::default(),
            first_returns: Vec::new(),
            folder: None,
            notices: Vec::new(),
            info_keys: Default::default(),
            settings,
            env,
            code,
            learner,
            crew,
        };
        if vine.is_some() {
            agent.check_snapshots(watch)?;
        }
        if let Some(folder) = folder {
            let strayed = envs.is_some();
            let envs = envs.map_or_else(|| agent.crew.state(watch), Ok)?;
            agent.folder =
                Some(Saving { folder, envs, strayed, saved_at: Instant::now(), unsaved: true, reported: 0 });
        }
        Ok(agent)
    }

    pub(super) fn check_snapshots(&mut self, watch: &dyn Watch) -> Result<()> {
        let fault = self.crew.check_snapshots(&self.learner.policy.blinded(), watch)?;
        self.snapshots_checked = true;
        match fault.filter(|_| self.plan.vine.is_some()) {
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

/// Makes `settings` describe the `policy` that a run starts from.
fn adopt(settings: &mut Settings, policy: &Policy) {
    settings.describe(&policy.description);
    settings.fit_action_range = false;
    // A policy that was trained on raw observations has to go on seeing them.
    settings.normalize_observations &= policy.encoder.normalizer.is_some();
}

fn fresh_learner(
    env: &Environment,
    crew: &Crew,
    settings: &Settings,
    code: &UserCode,
    start: Option<Policy>,
) -> Result<Learner> {
    let mut rng = random::stream(Stream::Weights.seed(settings.seed));
    let (architecture, images, has_value) = match start.as_ref().map(|policy| &*policy.description) {
        Some(old) => (old.architecture.clone(), old.images.clone(), old.has_value),
        None => {
            let images = images::find(&crew.spec.observation_space, settings)?;
            (
                Architecture::new(settings, &images, code.features.as_ref())?,
                images,
                settings.share_features_extractor,
            )
        }
    };
    // A user's critic is promised one-hot inputs, and it shares the policy's.
    let reads_digits = settings.has_hidden_layers() && settings.critic == CriticKind::Builtin;
    let digit_base = match &start {
        Some(policy) if policy.description.digit_base.is_some() && !reads_digits => {
            refuse!(
                "init_policy reads its discrete observations as digits, which your own critic cannot share"
            )
        }
        Some(policy) => policy.description.digit_base,
        None => digit_base(&crew.spec.observation_space, settings.frame_stack).filter(|_| reads_digits),
    };
    let description = Description {
        observation_space: crew.spec.observation_space.clone(),
        action_space: crew.spec.action_space.clone(),
        architecture,
        frame_stack: (settings.frame_stack > 1).then_some(settings.frame_stack),
        images,
        digit_base,
        has_value,
        env: env.0.name(),
        max_episode_steps: settings.max_episode_steps,
        action_masking: settings.action_masking,
        obeys_observed_mask: settings.action_masking,
        seed: settings.seed,
    };
    let mut policy = match start {
        Some(policy) => {
            policy.check_fit(&crew.spec)?;
            // Tiles and Fourier features are laid out by the bounds that the policy was trained with.
            let kept =
                if policy.encoder.is_dense() { &description.observation_space } else { policy.frame_space() };
            let description = Description { observation_space: kept.clone(), ..description };
            policy.redescribed(description)?
        }
        None => {
            Policy::build(description, code, Some((&mut rng, settings.log_std_init as f32)), MAX_PARAMETERS)?
        }
    };
    if has_value {
        // Like a critic of its own, the value starts at zero.
        policy.model.rescale_outputs(policy.family.value_column(), 0.0, 0.0);
    }
    Learner::new(settings, policy, code, &mut rng)
}

/// Refuses a batch that could not fit in memory, given the floats that a step needs beyond the fixed ones.
fn check_memory(settings: &Settings, floats: usize) -> Result<()> {
    let (name, each) =
        settings.n_episodes.map_or(("n_steps", settings.n_steps), |episodes| ("n_episodes", episodes));
    let bytes = settings.n_envs as f64 * each as f64 * 4.0 * (floats as f64 + 12.0);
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
