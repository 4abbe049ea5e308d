//! `surefoot eval`

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use surefoot::{EnvName, EvalOptions, Policy, Result, evaluate};

use crate::Host;
use crate::arguments::{EnvKwargs, count};
use crate::output::{Output, tell};

#[derive(Args)]
pub struct Eval {
    /// A run folder or a policy file
    policy: PathBuf,
    /// The environment; by default the one that the policy trained on
    #[arg(long)]
    env: Option<String>,
    #[command(flatten)]
    kwargs: EnvKwargs,
    /// Episodes to run
    #[arg(long, default_value_t = EvalOptions::default().episodes)]
    episodes: usize,
    /// Fixes the episodes
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Sample actions, in place of taking the most likely one
    #[arg(long)]
    stochastic: bool,
    /// Truncate episodes after this many steps; by default as in training
    #[arg(long, value_parser = count)]
    max_episode_steps: Option<u64>,
}

impl Eval {
    pub fn run(self, host: Host) -> Result<Output> {
        let Self { episodes, seed, max_episode_steps, .. } = self;
        let policy = Policy::load(&self.policy)?;
        let name = self.kwargs.extend(EnvName::choose(self.env, policy.env().cloned())?);
        let options = EvalOptions { episodes, seed, deterministic: !self.stochastic, max_episode_steps };
        let result = evaluate(&policy, &(host.environment)(&name)?, options, host.watch)?;
        result.notice().inspect(|notice| tell(notice));
        let length = result.lengths.iter().sum::<u64>() as f64 / episodes as f64;
        let text = format!(
            "{}: return {:.2} ± {:.2} over {episodes} episodes of {length:.0} steps on average",
            name.name, result.mean, result.std
        );
        Ok(Output { text, json: json!(result) })
    }
}
