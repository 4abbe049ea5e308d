//! Looking for the usual mistakes in an environment, before training on it.

mod random_episodes;
mod survey;

use std::fmt;

use random_episodes::{Played, RandomEpisodes};
use serde::Serialize;
use surefoot_env::Status;
use survey::Survey;

use crate::collect::snapshot_fault;
use crate::environment::Environment;
use crate::policy::check_spaces;
use surefoot_base::Result;
use surefoot_base::Watch;
use surefoot_report::{Finding, short};

const REPLAY_STEPS: u64 = 300;

/// What [`check`] saw.
#[derive(Clone, Debug, Serialize)]
pub struct Checkup {
    /// The spaces, in words.
    pub observation_space: String,
    /// Likewise.
    pub action_space: String,
    /// The random steps taken.
    pub steps: u64,
    /// The episodes that ended.
    pub episodes: usize,
    /// Their mean return.
    pub random_return: Option<f64>,
    /// Their mean length.
    pub episode_length: Option<f64>,
    /// Of one environment on one core, without resets.
    pub steps_per_second: f64,
    /// Whether a replay from a snapshot repeats exactly.
    pub snapshots: bool,
    /// The mistakes, and what else is worth knowing.
    pub findings: Vec<Finding>,
}

/// Plays `env` with random actions for up to ten seconds.
pub fn check(env: &Environment, watch: &dyn Watch) -> Result<Checkup> {
    let envs = env.0.evaluation_envs(1, None)?;
    let spec = envs.spec().clone();
    check_spaces(&spec.observation_space, &spec.action_space)?;
    let mut played = RandomEpisodes::new(envs)?;
    let mut survey = Survey::new(&spec.observation_space);
    let episodes = survey.play(&mut played, watch)?;
    let ended: Vec<&Played> = episodes.iter().filter(|episode| !episode.end.goes_on()).collect();
    let mean = |of: fn(&Played) -> f64| {
        (!ended.is_empty())
            .then(|| ended.iter().map(|&episode| of(episode)).sum::<f64>() / ended.len() as f64)
    };
    let (steps, steps_per_second) = (played.steps, played.steps as f64 / played.busy.as_secs_f64().max(1e-9));
    let mut findings = survey.findings(&spec.observation_space);
    findings.extend(ending(&ended, steps));
    // A slow simulator gets about a second for each replay.
    let replay = REPLAY_STEPS.min(steps_per_second as u64 + 1);
    let first = played.trace(1, replay, watch)?;
    let again = played.trace(1, replay, watch)?;
    if let Some(step) = first.iter().zip(&again).position(|(a, b)| a != b) {
        findings.push(Finding::fault(
            "seeding",
            "Seeding does not repeat",
            format!("Two runs with the same seed and actions differ after {step} steps."),
            "Call super().reset(seed=seed), draw every random number from self.np_random, and let reset clear all state.",
        ));
    }
    let fault = if survey.unusable.is_some() {
        Some("its values cannot be used".into())
    } else {
        snapshot_fault(played.envs, watch)?
    };
    findings.extend(fault.as_ref().map(|fault| {
        Finding::note(
            "snapshots",
            "Snapshots do not work",
            format!("{fault}."),
            "Only vine sampling and resuming in mid-episode need them: add the methods snapshot and restore.",
        )
    }));
    Ok(Checkup {
        observation_space: spec.observation_space.to_string(),
        action_space: spec.action_space.to_string(),
        steps,
        episodes: ended.len(),
        random_return: mean(|episode| episode.total),
        episode_length: mean(|episode| episode.length as f64),
        steps_per_second,
        snapshots: fault.is_none(),
        findings,
    })
}

fn ending(ended: &[&Played], steps: u64) -> Option<Finding> {
    let Some(longest) = ended.iter().map(|episode| episode.length).max() else {
        let evidence = format!("No episode ended in {steps} steps.");
        return Some(Finding::note(
            "endless",
            "Episodes do not end",
            evidence,
            "Set max_episode_steps to get returns in the log.",
        ));
    };
    let full: Vec<_> = ended.iter().filter(|episode| episode.length == longest).collect();
    let kept: Vec<_> = full.iter().filter(|episode| !episode.last.is_empty()).collect();
    // Where a feature tells the time, the end is part of the task.
    let tells_time = |at: usize| {
        kept.iter().all(|e| {
            e.last[at] == kept[0].last[at] && e.first[at] == kept[0].first[at] && e.last[at] != e.first[at]
        })
    };
    let has_clock = kept.len() >= 3 && (0..kept[0].last.len()).any(tells_time);
    let is_pile = longest > 1 && full.len() >= 3 && 4 * full.len() >= ended.len();
    let shorter = ended.iter().filter(|episode| episode.length + 1 == longest).count();
    let is_limit =
        is_pile && 4 * shorter < full.len() && full.iter().all(|episode| episode.end == Status::Terminated);
    (is_limit && !has_clock).then(|| {
        Finding::fault(
            "time_limit",
            "A time limit is reported as termination",
            format!("{} of {} episodes were terminated at step {longest} exactly, none lasted longer, and no feature tells the time.", full.len(), ended.len()),
            "Return truncated=True there; or, if the task really ends, put the time left in the observation.",
        )
    })
}

impl fmt::Display for Checkup {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "Observations   {}\nActions        {}", self.observation_space, self.action_space)?;
        if let Some((mean, length)) = self.random_return.zip(self.episode_length) {
            writeln!(
                f,
                "Random policy  return {} over {} episodes of {} steps",
                short(mean),
                self.episodes,
                short(length)
            )?;
        }
        writeln!(f, "Speed          {} steps/s", short(self.steps_per_second))?;
        writeln!(f, "Snapshots      {}\n", if self.snapshots { "work" } else { "no" })?;
        self.findings.iter().try_for_each(|finding| writeln!(f, "{finding}"))?;
        if self.findings.iter().any(|finding| finding.is_fault) {
            Ok(())
        } else {
            write!(f, "No fault in {} random steps.", self.steps)
        }
    }
}
