//! Scoring a policy on whole episodes.

use serde::Serialize;
use surefoot_base::{Result, ThrottledWatch, Watch, refuse};
use surefoot_env::random::{self, RngExt};
use surefoot_env::{Envs, Rng, Status};
use surefoot_nn::Team;

use crate::collect::Stepper;
use crate::environment::Environment;
use crate::policy::Policy;
use crate::streams::{Stream, env_seed};

/// An episode that nothing else ends is stopped after this many steps.
pub const EPISODE_LIMIT: u64 = 100_000;
const MAX_EPISODES: usize = 10_000_000;
const SIDE_BY_SIDE: usize = 16;

/// How to evaluate.
#[derive(Clone, Copy, Debug)]
pub struct EvalOptions {
    /// The number of episodes. Each of several different environments gets at least one.
    pub episodes: usize,
    /// Episode i depends only on this and on i.
    pub seed: u64,
    /// Take the most likely action, not a sample.
    pub deterministic: bool,
    /// A time limit in place of the environment's own. By default, the one that the policy trained with.
    pub max_episode_steps: Option<u64>,
}

impl Default for EvalOptions {
    fn default() -> Self {
        Self { episodes: 20, seed: 0, deterministic: true, max_episode_steps: None }
    }
}

impl EvalOptions {
    /// Checks the options, and gives the limit that takes the place of the environment's own.
    pub(crate) fn time_limit(self, policy: &Policy) -> Result<Option<u64>> {
        if !(1..=MAX_EPISODES).contains(&self.episodes) || self.max_episode_steps == Some(0) {
            refuse!("episodes must be from 1 to {MAX_EPISODES}, and max_episode_steps at least 1");
        }
        Ok(self.max_episode_steps.or(policy.description.max_episode_steps))
    }
}

/// The scores of an evaluation, in the environment's raw rewards.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Evaluation {
    /// The mean return. Different environments count equally, even if some have played one episode more.
    pub mean: f64,
    /// The standard deviation of the returns.
    pub std: f64,
    /// Each episode's return.
    pub returns: Vec<f64>,
    /// Each episode's steps.
    pub lengths: Vec<u64>,
    /// How many episodes were stopped at [`EPISODE_LIMIT`].
    pub cut_short: usize,
}

impl Evaluation {
    /// What the user should be told about episodes that were stopped.
    pub fn notice(&self) -> Option<String> {
        (self.cut_short > 0).then(|| {
            let (cut, all) = (self.cut_short, self.returns.len());
            format!("{cut} of {all} episodes had not ended at the limit of {EPISODE_LIMIT} steps and were stopped; max_episode_steps sets another limit")
        })
    }
}

/// Runs `policy` in new copies of `env`. Each copy has a fixed quota, so short episodes are not favoured.
pub fn evaluate(
    policy: &Policy,
    env: &Environment,
    options: EvalOptions,
    watch: &dyn Watch,
) -> Result<Evaluation> {
    let time_limit = options.time_limit(policy)?;
    let env = env.for_run(policy.description.seed, None)?;
    let variants = env.0.variants();
    let options = EvalOptions { episodes: options.episodes.max(variants), ..options };
    let count = if variants > 1 { variants } else { options.episodes.min(SIDE_BY_SIDE) };
    let envs = env.0.evaluation_envs(count, time_limit)?;
    let mut evaluation = run_episodes(policy, envs, options, watch, |_| Ok(()))?;
    let returns = &evaluation.returns;
    if !returns.len().is_multiple_of(variants) {
        let mean_of = |variant: usize| {
            let own = returns[variant..].iter().step_by(variants);
            own.clone().sum::<f64>() / own.len() as f64
        };
        evaluation.mean = (0..variants).map(mean_of).sum::<f64>() / variants as f64;
    }
    Ok(evaluation)
}

/// The same in `envs`, which `look` gets to see before each step.
pub(crate) fn run_episodes(
    policy: &Policy,
    envs: Box<dyn Envs>,
    options: EvalOptions,
    watch: &dyn Watch,
    mut look: impl FnMut(&mut dyn Envs) -> Result<()>,
) -> Result<Evaluation> {
    let (EvalOptions { episodes, seed, deterministic, .. }, time_limit) =
        (options, options.time_limit(policy)?);
    let (count, lockstep) = (envs.count(), envs.is_lockstep());
    let mut stepper = Stepper::for_policy(envs, policy, time_limit)?;

    let stream =
        |episode: usize| random::stream(random::derive(Stream::Evaluation.seed(seed), episode as u64));
    let mut current: Vec<(usize, Rng)> = (0..count).map(|episode| (episode, stream(episode))).collect();
    let seeds: Vec<u64> = current.iter_mut().map(|(_, rng)| env_seed(rng.random())).collect();
    stepper.start_all(policy, &seeds)?;
    stepper.deactivate(|_, row| Ok(row >= episodes))?;
    let (mut returns, mut lengths, mut cut_short) = (vec![0.0; episodes], vec![0; episodes], 0);
    let mut throttled = ThrottledWatch::default();
    while !stepper.active.is_empty() {
        look(&mut *stepper.envs)?;
        stepper.choose(&mut Team::default(), policy, |_, env, distribution, action| {
            if deterministic {
                distribution.mode(action)
            } else {
                distribution.sample(&mut current[env].1, action)
            }
        })?;
        stepper.step(policy)?;
        throttled.count(0, watch)?;
        stepper.deactivate(|stepper, row| {
            let (env, status) = (stepper.active[row], stepper.outcomes[row].status);
            let (so_far, (episode, rng)) = (stepper.episodes_so_far[env], &mut current[env]);
            let is_endless = status.goes_on() && time_limit.is_none() && so_far.steps >= EPISODE_LIMIT;
            if !(is_endless || matches!(status, Status::Terminated | Status::Truncated)) {
                return Ok(false);
            }
            (returns[*episode], lengths[*episode]) = (so_far.reward, so_far.steps);
            cut_short += usize::from(is_endless);
            *episode += count;
            *rng = stream(*episode);
            if *episode < episodes {
                stepper.reset(policy, row, (!lockstep).then_some(env_seed(rng.random())))?;
            }
            Ok(*episode >= episodes)
        })?;
    }
    let mean = returns.iter().sum::<f64>() / episodes as f64;
    let std = (returns.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / episodes as f64).sqrt();
    Ok(Evaluation { mean, std, returns, lengths, cut_short })
}
