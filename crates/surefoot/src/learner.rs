//! Everything that training changes, as plain data: copying it is a transaction, and saving it a checkpoint.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use surefoot_env::{Rng, random};
use surefoot_nn::{Model, Optimizer, Team};

use crate::collect::{Episode, Rollout};
use crate::error::Result;
use crate::estimate::{Critic, LinearBaseline, RewardScale, RunningTargets, Samples, Unit, ValueNetwork};
use crate::policy::{Policy, Statistics, check_passes};
use crate::schedule::Span;
use crate::settings::{Baseline, Settings};
use crate::streams::Stream;
use crate::user_code::UserCode;

/// The episodes behind a record's mean return, as in Stable-Baselines3.
pub(crate) const RECENT_EPISODES: usize = 100;

/// The learner's counters, statistics and random stream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ledger {
    pub rng: Rng,
    pub iteration: u64,
    pub steps: u64,
    pub episodes: u64,
    pub restarts: u64,
    pub seconds: f64,
    pub recent: VecDeque<Episode>,
    /// The iteration at which the normaliser last caught up with the statistics of observations.
    pub normalized_at: u64,
    pub rewards: RewardScale,
    pub targets: RunningTargets,
    /// The unit of values and advantages, once there is one.
    pub unit: Option<Unit>,
    pub span: Span,
    pub kl_coef: f64,
    pub evaluated_at: u64,
    pub best_return: Option<f64>,
}

impl Ledger {
    /// How far the schedules have run: 0 at their start and 1 at their end.
    pub fn progress(&self, settings: &Settings) -> f64 {
        self.progress_at(settings, self.steps)
    }

    pub fn progress_at(&self, settings: &Settings, steps: u64) -> f64 {
        settings.schedule_steps.map_or_else(|| self.span.progress(steps), |total| steps as f64 / total as f64)
    }
}

#[derive(Clone)]
pub(crate) struct Learner {
    pub policy: Policy,
    pub optimizer: Optimizer,
    pub critic: Option<Critic>,
    pub linear_baseline: Option<LinearBaseline>,
    pub observations: Option<Statistics>,
    pub ledger: Ledger,
    /// The policy that scored the ledger's `best_return`.
    pub best: Option<Policy>,
    /// The user's changes to the environments, in a form that only their source reads.
    pub task: Arc<[u8]>,
}

impl Learner {
    /// A learner that has not yet trained `policy`. The critic's weights are drawn from `rng`.
    pub fn new(settings: &Settings, mut policy: Policy, code: &UserCode, rng: &mut Rng) -> Result<Self> {
        if let Some(networks) = code.networks.as_deref().filter(|_| settings.device.is_some()) {
            policy.offload(networks)?;
        }
        let ledger = Ledger {
            rng: random::stream(Stream::Learning.seed(settings.seed)),
            iteration: 0,
            steps: 0,
            episodes: 0,
            restarts: 0,
            seconds: 0.0,
            recent: VecDeque::new(),
            normalized_at: 0,
            rewards: RewardScale::default(),
            targets: RunningTargets::default(),
            unit: None,
            span: Span::default(),
            kl_coef: settings.kl_coef,
            evaluated_at: 0,
            best_return: None,
        };
        Ok(Self {
            optimizer: Optimizer::new(settings.optimizer),
            critic: settings.has_critic().then(|| Critic::new(settings, &policy, code, rng)).transpose()?,
            linear_baseline: (settings.baseline == Baseline::Linear)
                .then(|| LinearBaseline::new(&policy))
                .transpose()?,
            observations: settings.normalize_observations.then(|| Statistics::new(&policy.encoder)),
            policy,
            ledger,
            best: None,
            task: Arc::default(),
        })
    }

    /// The critic's network, if it has one of its own.
    pub fn critic_model(&self) -> Option<&dyn Model> {
        self.critic.as_ref().and_then(Critic::model)
    }

    pub fn critic_network(&mut self) -> Option<&mut ValueNetwork> {
        self.critic.as_mut()?.network.as_mut()
    }

    /// Fails if a pass of either network has.
    pub fn check_passes(&self) -> Result<()> {
        check_passes(&*self.policy.model).and(self.critic_model().map_or(Ok(()), check_passes))
    }

    /// Makes the networks see observations as their statistics now say, and returns the policy before if that differs.
    pub fn normalize(&mut self) -> Option<Policy> {
        let normalizer = self.observations.as_mut()?.fit(&self.policy.encoder);
        if self.policy.encoder.normalizer.as_ref() == Some(&normalizer) {
            return None;
        }
        let before = self.policy.clone();
        self.policy.set_normalizer(normalizer);
        if let Some(network) = self.critic.as_mut().and_then(|critic| critic.network.as_mut()) {
            network.model.scale_pixels(self.policy.encoder.pixel_scale());
        }
        Some(before)
    }

    /// Lets the normaliser catch up if a round has passed, and returns the policy before and after if that moved it.
    ///
    /// This comes just before collection, so that an update starts and ends with one normaliser.
    pub fn refresh_normalizer(&mut self, settings: &Settings) -> Option<(Policy, Policy)> {
        if self.ledger.iteration < self.ledger.normalized_at + settings.round_length() {
            return None;
        }
        self.ledger.normalized_at = self.ledger.iteration;
        self.normalize().map(|before| (before, self.policy.clone()))
    }

    /// What the critic leaves out of every value now.
    pub fn value_offset(&self, settings: &Settings) -> f64 {
        self.ledger.rewards.value_offset(settings.scheduled_gamma(self.ledger.steps))
    }

    /// Starts the values and their unit anew, if the rewards that they come from have stopped occurring.
    fn drop_stale_values(&mut self, settings: &Settings, rollout: &Rollout) {
        let ledger = &mut self.ledger;
        let Some(unit) = ledger.unit else { return };
        let longest = ledger.recent.iter().map(|episode| episode.length).max().unwrap_or(0);
        if ledger.rewards.are_values_stale(
            rollout,
            settings.scheduled_gamma(ledger.steps),
            longest,
            unit.scale.into(),
        ) {
            (ledger.targets, ledger.unit) = Default::default();
            self.critic.iter_mut().for_each(|critic| critic.reset(&mut self.policy));
        }
    }

    /// Takes a batch's targets into their running statistics, and once a round into the unit of values.
    pub fn track_targets(&mut self, settings: &Settings, samples: &Samples) {
        let ledger = &mut self.ledger;
        ledger.targets.add(&samples.targets);
        let is_due = ledger.unit.is_none() || ledger.iteration.is_multiple_of(settings.round_length());
        if let Some(unit) = ledger.targets.unit().filter(|_| settings.normalize_rewards && is_due) {
            ledger.unit = Some(unit);
            self.critic.iter_mut().for_each(|critic| critic.rescale(&mut self.policy, unit));
        }
        if let Some(critic) = self.critic.as_mut().filter(|_| settings.recenter_values) {
            critic.recentre(samples);
        }
    }

    /// Puts the advantages on the scale for an update.
    pub fn scale_advantages(&self, settings: &Settings, samples: &mut Samples) {
        let unit = self.ledger.unit.map_or(1.0, |unit| unit.scale.into());
        samples.scale_advantages((!settings.normalize_advantage).then_some(unit));
    }

    /// Ends an update: counts the batch, refits what is fitted after use, and adds its episodes to `log`.
    pub fn absorb(
        &mut self,
        team: &mut Team,
        settings: &Settings,
        rollout: &Rollout,
        samples: &Samples,
        log: &mut Vec<Episode>,
    ) -> Result<()> {
        if let Some(baseline) = &mut self.linear_baseline {
            baseline.fit(team, &self.policy, rollout, &samples.targets)?;
        }
        self.policy.has_met_masks |= rollout.has_met_masks;
        self.policy.bound_log_stds(samples.old.row(&self.policy.family.clone(), 0));
        self.drop_stale_values(settings, rollout);
        let ledger = &mut self.ledger;
        if let Some(statistics) = &mut self.observations {
            let has_settled = settings.has_settled(ledger.progress(settings));
            if statistics.observe(team, &self.policy.encoder, &rollout.observations, has_settled) {
                // The noise has shrunk to suit the old task, and would find the new one's actions too slowly.
                self.policy.raise_log_stds(settings.log_std_init as f32 - std::f32::consts::LN_2);
            }
        }
        let first = log.len();
        log.extend_from_slice(&rollout.episodes);
        let episodes = &mut log[first..];
        episodes.sort_by_key(|episode| episode.steps);
        // The environments ran side by side, so an episode's place in its own track stands for the run's steps.
        let longest = rollout.longest_track() as u64;
        episodes
            .iter_mut()
            .for_each(|episode| episode.steps = ledger.steps + episode.steps * rollout.steps() / longest);
        ledger.recent.extend(episodes[episodes.len().saturating_sub(RECENT_EPISODES)..].iter().cloned());
        ledger.recent.drain(..ledger.recent.len().saturating_sub(RECENT_EPISODES));
        ledger.steps += rollout.steps();
        ledger.episodes += episodes.len() as u64;
        ledger.restarts += rollout.restarts;
        Ok(())
    }

    /// The step sizes of the policy and the critic now.
    pub fn rates(&self, settings: &Settings) -> (f32, f32) {
        let factor = settings.lr_schedule.factor(self.ledger.progress(settings));
        let critic = settings
            .critic_learning_rate
            .filter(|_| settings.is_first_order())
            .unwrap_or(settings.learning_rate);
        ((factor * settings.learning_rate) as f32, (factor * critic) as f32)
    }
}
