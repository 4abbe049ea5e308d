//! Looking for the usual mistakes in an environment, before training on it.

mod trial;

use std::fmt;
use std::time::{Duration, Instant};

use serde::Serialize;
use surefoot_env::{Element, Envs, Space, Status};
use trial::{Played, Trial};

use crate::collect::snapshot_fault;
use crate::environment::Environment;
use crate::error::Result;
use crate::finding::{Finding, short};
use crate::policy::{check_spaces, images};
use crate::watch::Watch;

/// Play goes on until it has this many steps and episodes, or has used up the steps or the time below.
const ENOUGH: (u64, usize) = (5000, 10);
const MAX_STEPS: u64 = 200_000;
const MAX_TIME: Duration = Duration::from_secs(10);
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
    let mut trial = Trial::new(env.0.evaluation_envs(1, None)?);
    let spec = trial.envs.spec().clone();
    check_spaces(&spec.observation_space, &spec.action_space)?;
    let mut survey = Survey::new(&spec.observation_space);
    let episodes = survey.play(&mut trial, watch)?;
    let ended: Vec<&Played> = episodes.iter().filter(|episode| !episode.end.goes_on()).collect();
    let mean = |of: fn(&Played) -> f64| {
        (!ended.is_empty())
            .then(|| ended.iter().map(|&episode| of(episode)).sum::<f64>() / ended.len() as f64)
    };
    let (steps, steps_per_second) = (trial.steps, trial.steps as f64 / trial.busy.as_secs_f64().max(1e-9));
    let mut findings = survey.findings(&spec.observation_space);
    findings.extend(ending(&ended, steps));
    // A slow simulator gets about a second for each replay.
    let replay = REPLAY_STEPS.min(steps_per_second as u64 + 1);
    let first = trial.trace(1, replay, watch)?;
    let again = trial.trace(1, replay, watch)?;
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
        snapshot_fault(trial.envs, watch)?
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

/// What the observations and rewards have been.
struct Survey {
    elements: Vec<Element>,
    /// The least and the greatest value of each feature.
    ranges: Vec<(f32, f32)>,
    rewards: (f64, f64),
    /// The first value that is not finite, or no index of its discrete space.
    unusable: Option<(bool, String)>,
}

impl Survey {
    fn new(space: &Space) -> Self {
        let (elements, empty) = (space.elements(), (f32::INFINITY, f32::NEG_INFINITY));
        Self {
            ranges: vec![empty; elements.len()],
            elements,
            rewards: (f64::INFINITY, f64::NEG_INFINITY),
            unusable: None,
        }
    }

    fn see(&mut self, observation: &[f32], step: u64) {
        for (index, (&value, range)) in observation.iter().zip(&mut self.ranges).enumerate() {
            match self.elements[index].fault(value) {
                None => *range = (range.0.min(value), range.1.max(value)),
                Some(fault) if self.unusable.is_none() => {
                    self.unusable = Some((
                        value.is_finite(),
                        format!("At step {step} of an episode, feature {index} {fault}."),
                    ))
                }
                Some(_) => {}
            }
        }
    }

    fn play(&mut self, trial: &mut Trial, watch: &dyn Watch) -> Result<Vec<Played>> {
        let (start, mut episodes) = (Instant::now(), Vec::new());
        let (limit, is_spent) =
            (time_limit(&*trial.envs), |steps| steps >= MAX_STEPS || start.elapsed() > MAX_TIME);
        while trial.steps == 0
            || !is_spent(trial.steps) && (trial.steps < ENOUGH.0 || episodes.len() < ENOUGH.1)
        {
            let mut episode =
                Played { first: trial.reset(episodes.is_empty().then_some(0))?.into(), ..Played::default() };
            self.see(&episode.first, 0);
            while episode.end.goes_on() && (episode.length == 0 || !is_spent(trial.steps)) {
                let (observation, outcome) = trial.step(watch)?;
                observation.clone_into(&mut episode.last);
                if outcome.status == Status::Started {
                    observation.clone_into(&mut episode.first);
                    continue;
                }
                (episode.length, episode.total) = (episode.length + 1, episode.total + outcome.reward);
                episode.end = if outcome.status.goes_on() && episode.length >= limit {
                    Status::Truncated
                } else {
                    outcome.status
                };
                self.see(&episode.last, episode.length);
                self.rewards = (self.rewards.0.min(outcome.reward), self.rewards.1.max(outcome.reward));
                if !outcome.reward.is_finite() && self.unusable.is_none() {
                    let what = format!(
                        "At step {} of an episode, the reward is {}.",
                        episode.length, outcome.reward
                    );
                    self.unusable = Some((false, what));
                }
            }
            // Only the first few are compared, and images are large.
            if episodes.len() >= 64 {
                (episode.first, episode.last) = Default::default();
            }
            episodes.push(episode);
        }
        Ok(episodes)
    }

    fn findings(&self, space: &Space) -> Vec<Finding> {
        let outside = |evidence| {
            Finding::fault(
                "outside_space",
                "Observations lie outside their space",
                evidence,
                "Correct the space or the observation.",
            )
        };
        let strayed =
            self.elements.iter().zip(&self.ranges).enumerate().find_map(|(index, pair)| match pair {
                (&Element::Real { low, high, .. }, &(least, most)) if least < low || most > high => {
                    Some(outside(format!(
                        "Feature {index} went from {least} to {most}, and its bounds are [{low}, {high}]."
                    )))
                }
                _ => None,
            });
        let unusable = self.unusable.clone().map(|(is_finite, evidence)| match is_finite {
            true => outside(evidence),
            false => Finding::fault(
                "non_finite",
                "Values are not finite",
                evidence,
                "Training stops at such a value: clip it, or end the episode before it.",
            ),
        });
        // Most pixels of any picture stand still.
        let counted = space.leaf_spans().into_iter().flat_map(|(leaf, span)| {
            let is_still = |index: &usize| self.ranges[*index].0 == self.ranges[*index].1;
            let is_excused = images::has_pixels(leaf) && !span.clone().all(|index| is_still(&index));
            span.filter(move |index| !is_excused && is_still(index))
        });
        let dead: Vec<usize> = counted.collect();
        let dead = (!dead.is_empty()).then(|| {
            let listed = &dead[..dead.len().min(12)];
            let evidence = format!(
                "{} of {} features never changed, beginning with {listed:?}.",
                dead.len(),
                self.ranges.len()
            );
            Finding::note(
                "dead_features",
                "Some features are dead",
                evidence,
                "Unless only a good policy moves them, check that they are filled in.",
            )
        });
        let silent = (self.rewards == (0.0, 0.0)).then(|| {
            let advice = "Learning starts only once a reward is met: add shaping, or easier starts.";
            Finding::note(
                "no_reward",
                "No reward was seen",
                "Every reward under random actions was 0.".into(),
                advice,
            )
        });
        [unusable, strayed, dead, silent].into_iter().flatten().collect()
    }
}

fn time_limit(envs: &dyn Envs) -> u64 {
    envs.spec().max_episode_steps.unwrap_or(u64::MAX)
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
