//! Watching an environment's values over many random episodes.

use std::time::{Duration, Instant};

use surefoot_base::{Result, Watch};
use surefoot_env::{Element, Envs, Space, Status};
use surefoot_report::Finding;

use super::random_episodes::{Played, RandomEpisodes};
use crate::policy::images;

/// Play goes on until it has this many steps and episodes, or has used up the steps or the time below.
const ENOUGH: (u64, usize) = (5000, 10);
const MAX_STEPS: u64 = 200_000;
const MAX_TIME: Duration = Duration::from_secs(10);

/// What the observations and rewards have been.
pub(super) struct Survey {
    elements: Vec<Element>,
    /// The least and the greatest value of each feature.
    ranges: Vec<(f32, f32)>,
    rewards: (f64, f64),
    /// The first value that is not finite, or no index of its discrete space.
    pub unusable: Option<(bool, String)>,
}

impl Survey {
    pub fn new(space: &Space) -> Self {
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

    pub fn play(&mut self, played: &mut RandomEpisodes, watch: &dyn Watch) -> Result<Vec<Played>> {
        let (start, mut episodes) = (Instant::now(), Vec::new());
        let (limit, is_spent) =
            (time_limit(&*played.envs), |steps| steps >= MAX_STEPS || start.elapsed() > MAX_TIME);
        while played.steps == 0
            || !is_spent(played.steps) && (played.steps < ENOUGH.0 || episodes.len() < ENOUGH.1)
        {
            let mut episode =
                Played { first: played.reset(episodes.is_empty().then_some(0))?.into(), ..Played::default() };
            self.see(&episode.first, 0);
            while episode.end.goes_on() && (episode.length == 0 || !is_spent(played.steps)) {
                let (observation, outcome) = played.step(watch)?;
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
                // Nothing acts on the observation that ends a task, so it may be a dummy.
                if episode.end != Status::Terminated {
                    self.see(&episode.last, episode.length);
                }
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

    pub fn findings(&self, space: &Space) -> Vec<Finding> {
        let outside = |evidence| {
            Finding::fault(
                "outside_space",
                "Observations lie outside their space",
                evidence,
                "Correct the space or the observation.",
            )
        };
        let are_envs_ahead =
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
                "Training stops at such a value: return a finite one, of any size, or end the episode there.",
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
        [unusable, are_envs_ahead, dead, silent].into_iter().flatten().collect()
    }
}

fn time_limit(envs: &dyn Envs) -> u64 {
    envs.spec().max_episode_steps.unwrap_or(u64::MAX)
}
