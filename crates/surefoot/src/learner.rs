//! Everything that training changes, as plain data: copying it is a transaction, and saving it a checkpoint.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use surefoot_base::Result;
use surefoot_env::{Rng, random};
use surefoot_report::{Episode, RECENT_EPISODES};

use crate::collect::Rollout;
use crate::estimate::{Models, Values};
use crate::policy::{Policy, Statistics, check_passes};
use crate::schedule::Span;
use crate::streams::Stream;
use crate::update::{Trainable, UpdateState};

/// A run's counters and its random stream.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TrainingProgress {
    pub rng: Rng,
    pub iteration: u64,
    pub steps: u64,
    pub episodes: u64,
    pub restarts: u64,
    pub seconds: f64,
    pub recent: VecDeque<Episode>,
    /// The iteration at which the normaliser last caught up with the statistics of observations.
    pub normalized_at: u64,
    pub span: Span,
    pub evaluated_at: u64,
    pub best_return: Option<f64>,
}

impl TrainingProgress {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: random::stream(Stream::Learning.seed(seed)),
            iteration: 0,
            steps: 0,
            episodes: 0,
            restarts: 0,
            seconds: 0.0,
            recent: VecDeque::new(),
            normalized_at: 0,
            span: Span::default(),
            evaluated_at: 0,
            best_return: None,
        }
    }

    /// Counts a `rollout`, and adds its episodes to `log`.
    pub fn count(&mut self, rollout: &Rollout, log: &mut Vec<Episode>) {
        let first = log.len();
        log.extend_from_slice(&rollout.episodes);
        let episodes = &mut log[first..];
        episodes.sort_by_key(|episode| episode.steps);
        // The environments ran side by side, so an episode's end in its own environment stands for the run's steps.
        let longest = rollout.most_rows_of_an_env() as u64;
        for episode in &mut *episodes {
            episode.steps = self.steps + episode.steps * rollout.steps() / longest;
        }
        self.recent.extend(episodes[episodes.len().saturating_sub(RECENT_EPISODES)..].iter().cloned());
        self.recent.drain(..self.recent.len().saturating_sub(RECENT_EPISODES));
        self.steps += rollout.steps();
        self.episodes += episodes.len() as u64;
        self.restarts += rollout.restarts;
    }
}

#[derive(Clone)]
pub(crate) struct Learner {
    pub policy: Policy,
    pub values: Values,
    pub update: UpdateState,
    /// The statistics behind the policy's normaliser, if it has one.
    pub observations: Option<Statistics>,
    pub progress: TrainingProgress,
    /// The policy that scored the best return in periodic evaluation.
    pub best: Option<Policy>,
    /// The user's changes to the environments, in a form that only their source reads.
    pub task: Arc<[u8]>,
}

impl Learner {
    /// What an estimate reads.
    pub fn models(&self) -> Models<'_> {
        Models { policy: &self.policy, values: &self.values, steps: self.progress.steps }
    }

    /// What an update changes.
    pub fn trainable(&mut self) -> Trainable<'_> {
        Trainable {
            policy: &mut self.policy,
            critic: self.values.critic.as_mut(),
            state: &mut self.update,
            rng: &mut self.progress.rng,
        }
    }

    /// Fails if a pass of either network has.
    pub fn check_passes(&self) -> Result<()> {
        check_passes(&*self.policy.model).and(self.values.critic_model().map_or(Ok(()), check_passes))
    }

    /// Makes the networks see observations as their statistics now say, and returns the policy before if that differs.
    pub fn normalize(&mut self) -> Option<Policy> {
        self.progress.normalized_at = self.progress.iteration;
        let normalizer = self.observations.as_mut()?.fit(&self.policy.encoder);
        if self.policy.encoder.normalizer.as_ref() == Some(&normalizer) {
            return None;
        }
        let before = self.policy.clone();
        self.policy.set_normalizer(normalizer);
        if let Some(network) = self.values.critic_network() {
            network.model.scale_pixels(self.policy.encoder.pixel_scale());
        }
        Some(before)
    }
}
