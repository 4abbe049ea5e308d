//! Going on with the run in a folder.

use std::path::{Path, PathBuf};

use surefoot_base::{Error, Result, Watch};
use surefoot_report::first_returns;
use surefoot_settings::{ConfigFile, EnvName, Settings};

use super::Agent;
use crate::archive::read_archive;
use crate::environment::Environment;
use crate::run::{CHECKPOINT_FILE, CONFIG_FILE, POLICY_FILE, RunFolder, checkpoint};
use crate::user_code::UserCode;

/// A run folder that has been claimed, and only needs its environment to go on.
pub struct Resumable {
    folder: RunFolder,
    config: ConfigFile,
    /// The folder's path as the user wrote it.
    given: PathBuf,
}

impl Resumable {
    /// Claims the run in the folder at `path`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        RunFolder::reopen(path.as_ref()).map(|(folder, config)| Self {
            folder,
            config,
            given: path.as_ref().into(),
        })
    }

    /// The environment to make again: the one that the user has `named`, or else the one that the folder names.
    pub fn env_name(&self, named: Option<String>) -> Result<EnvName> {
        EnvName::choose(named, self.config.env_name())
    }

    /// Makes the run go on with one thread in this process, wherever it was meant to collect.
    pub fn confine(&mut self) {
        let settings = &mut self.config.settings;
        let needs_workers = settings.get("step_timeout").is_some_and(|timeout| timeout.is_number());
        settings.extend([("ray".into(), "none".into()), ("workers".into(), u8::from(needs_workers).into())]);
        if settings.get("asynchronous") != Some(&true.into()) {
            settings.insert("threads".into(), 1.into());
        }
    }

    /// The agent as it was at the last checkpoint, or at the start if there is none.
    pub fn resume(self, env: Environment, code: UserCode, watch: &dyn Watch) -> Result<Agent> {
        let Self { mut folder, config, given } = self;
        let in_config = |error: Error| Error::format(&folder.path.join(CONFIG_FILE))(error);
        let algorithm =
            config.algorithm.ok_or_else(|| in_config(Error::Invalid("it names no algorithm".into())))?;
        let mut settings = Settings {
            out: Some(given),
            ..Settings::resolve(algorithm, &config.settings).map_err(in_config)?
        };
        let mut code = code.fitted(&settings)?;
        let path = folder.path.join(CHECKPOINT_FILE);
        // The policy is saved after the checkpoint, so this is no early kill, and starting anew would overwrite it.
        if !path.exists() && folder.path.join(POLICY_FILE).exists() {
            return Err(Error::format(&path)(
                "it is missing: to go on from the policy, start a new run with init_policy",
            ));
        }
        let decode = || checkpoint::decode(&read_archive(&path, "checkpoint")?, &settings, &code);
        let mut checkpoint = path.exists().then(decode).transpose().map_err(|error| error.in_file(&path))?;
        if let Some(checkpoint) = &mut checkpoint {
            code.features = checkpoint.learner.policy.encoder.user_features().cloned();
            if checkpoint.version == 1 {
                checkpoint::version_1::upgrade_run(
                    &mut checkpoint.learner,
                    &mut settings,
                    config.steps,
                    &folder.path,
                    &code,
                )?;
            }
        }
        let lengths = checkpoint.as_ref().map_or([0; 2], |checkpoint| checkpoint.log_lengths);
        let earlier =
            checkpoint.as_ref().map(|checkpoint| config.env_record(checkpoint.learner.task.to_vec()));
        let env = env.for_run(settings.seed, earlier.as_ref())?;
        let history = folder.rewind(lengths)?;
        let first_returns = first_returns(&folder.path)?;
        let mut agent = Agent::assemble(env, settings, code, Some(folder), checkpoint, watch)?;
        agent.info_keys.remember(&history);
        (agent.history, agent.budget, agent.first_returns) = (history, config.steps, first_returns);
        agent.set_task(agent.env.0.record().task);
        let lost_episodes =
            agent.folder.iter().flat_map(|store| &store.envs).any(|state| state.snapshot.is_none());
        if lost_episodes && agent.steps() > 0 && agent.settings.n_episodes.is_none() {
            agent
                .notices
                .push("the environment has no snapshots, so the run resumes with new episodes".into());
        }
        Ok(agent)
    }
}
