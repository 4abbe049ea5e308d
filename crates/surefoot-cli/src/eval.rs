//! `surefoot eval` and `surefoot play`

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use surefoot::video::{MAX_FRAMES, play};
use surefoot::{EnvName, EvalOptions, Evaluation, Policy, Result, evaluate};

use crate::Host;
use crate::arguments::{EnvKwargs, count};
use crate::output::{Output, tell};

#[derive(Args)]
pub struct Eval {
    #[command(flatten)]
    episode: Episode,
    /// Episodes to run
    #[arg(long, default_value_t = EvalOptions::default().episodes)]
    episodes: usize,
}

#[derive(Args)]
pub struct Play {
    #[command(flatten)]
    episode: Episode,
    /// The GIF to write
    #[arg(long, value_name = "FILE")]
    video: PathBuf,
    /// Episodes to film
    #[arg(long, default_value_t = 1)]
    episodes: usize,
}

#[derive(Args)]
struct Episode {
    /// A run folder or a policy file
    policy: PathBuf,
    /// The environment; by default the one that the policy trained on
    #[arg(long)]
    env: Option<String>,
    #[command(flatten)]
    kwargs: EnvKwargs,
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

impl Episode {
    fn open(self, episodes: usize) -> Result<(Policy, EnvName, EvalOptions)> {
        let Self { seed, max_episode_steps, .. } = self;
        let policy = Policy::load(&self.policy)?;
        let name = self.kwargs.extend(EnvName::choose(self.env, policy.env().cloned())?);
        Ok((policy, name, EvalOptions { episodes, seed, deterministic: !self.stochastic, max_episode_steps }))
    }
}

fn scores(env: &EnvName, result: &Evaluation) -> Output {
    result.notice().inspect(|notice| tell(notice));
    let episodes = result.lengths.len();
    let length = result.lengths.iter().sum::<u64>() as f64 / episodes as f64;
    let text = format!(
        "{}: return {:.2} ± {:.2} over {episodes} episodes of {length:.0} steps on average",
        env.name, result.mean, result.std
    );
    Output::new(text, json!(result))
}

impl Eval {
    pub fn run(self, host: Host) -> Result<Output> {
        let (policy, name, options) = self.episode.open(self.episodes)?;
        Ok(scores(&name, &evaluate(&policy, &(host.environment)(&name)?, options, host.watch)?))
    }
}

impl Play {
    pub fn run(self, host: Host) -> Result<Output> {
        let (policy, name, options) = self.episode.open(self.episodes)?;
        let (result, frames) = play(&policy, &(host.environment)(&name)?, options, &self.video, host.watch)?;
        let (mut output, video) = (scores(&name, &result), self.video.display().to_string());
        let cut = if frames == MAX_FRAMES { ", which is the limit" } else { "" };
        output.text += &format!("\nThe video is {video}, with {frames} frames{cut}");
        (output.json["video"], output.json["frames"]) = (video.into(), frames.into());
        Ok(output)
    }
}
