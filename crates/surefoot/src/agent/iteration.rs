//! One iteration of the loop: collect, estimate, update, and count what happened.

use std::time::Instant;

use surefoot_base::{Result, Watch};
use surefoot_nn::Team;
use surefoot_report::Episode;

use super::Agent;
use super::batch::Batch;
use super::round_summary::RoundSummary;
use crate::collect::{Quota, Rollout, RolloutPlan};
use crate::estimate::Samples;
use crate::learner::{Learner, TrainingProgress};
use crate::parts::Parts;
use crate::update::Context;

impl Agent {
    /// Runs one iteration, in several smaller updates if the budget is too small for enough whole ones.
    pub(super) fn iterate(&mut self, round: &mut RoundSummary, watch: &dyn Watch) -> Result<()> {
        let (plan, updates) =
            (self.parts.plan, self.parts.pacing.updates_per_iteration(self.learner.progress.span.end));
        for index in 0..updates {
            let quota = match plan.quota {
                Quota::Steps(steps) => Quota::Steps((index + 1) * steps / updates - index * steps / updates),
                episodes => episodes,
            };
            self.collect_and_estimate(RolloutPlan { quota, ..plan }, watch)?;
            self.update_and_count(self.parts.updater.batch_size.div_ceil(updates), round, watch)?;
        }
        self.learner.progress.iteration += 1;
        Ok(())
    }

    /// Fills the agent's batch: its rollout, and from that its samples.
    pub(super) fn collect_and_estimate(&mut self, plan: RolloutPlan, watch: &dyn Watch) -> Result<()> {
        self.refresh_normalizer();
        let Self {
            parts,
            learner,
            collector,
            pool,
            batch: Batch { rollout, samples, collect_seconds, .. },
            ..
        } = self;

        let start = Instant::now();
        collector.collect(pool, &learner.policy, plan, rollout, watch)?;
        *collect_seconds = start.elapsed().as_secs_f64();

        if learner.progress.steps == 0 && parts.values.offsets_rewards {
            learner.values.statistics.rewards.choose_offset(rollout);
        }
        let mut rng = learner.progress.rng.clone();
        parts.estimator.estimate(&mut pool.team(), learner.models(), rollout, &mut rng, samples)?;
        learner.progress.rng = rng;
        Ok(())
    }

    /// Learns from the agent's batch.
    pub(super) fn update_and_count(
        &mut self,
        batch_size: usize,
        round: &mut RoundSummary,
        watch: &dyn Watch,
    ) -> Result<()> {
        let Self {
            parts,
            learner,
            pool,
            buffers,
            batch: Batch { rollout, samples, collect_seconds, .. },
            ..
        } = self;
        let team = &mut pool.team();

        parts.track_targets(learner, samples);
        learner.values.scale_advantages(parts.values, samples);
        let context = Context { samples, progress: parts.progress(learner), batch_size, watch };
        let stats = parts.updater.update(team, buffers, learner.trainable(), context);
        round.stats = learner.check_passes().and(stats)?;

        round.add(rollout, *collect_seconds);
        parts.finish_update(team, learner, rollout, samples, &mut round.episodes)
    }

    /// Lets the normaliser catch up if a round has passed.
    ///
    /// This comes just before collection, so that an update starts and ends with one normaliser.
    pub(super) fn refresh_normalizer(&mut self) {
        let TrainingProgress { iteration, normalized_at, .. } = self.learner.progress;
        if iteration >= normalized_at + self.parts.pacing.round_length
            && let Some(before) = self.learner.normalize()
        {
            self.refresh = Some((before, self.learner.policy.clone()));
        }
    }
}

/// The steps that the asynchronous loop takes too.
impl Parts {
    /// How far the schedules have run.
    pub(super) fn progress(&self, learner: &Learner) -> f64 {
        self.pacing.progress(learner.progress.span, learner.progress.steps)
    }

    /// Takes in a batch's targets. The scale of values follows them once a round.
    pub(super) fn track_targets(&self, learner: &mut Learner, samples: &Samples) {
        let is_due = learner.progress.iteration.is_multiple_of(self.pacing.round_length);
        learner.values.track_targets(self.values, &mut learner.policy, samples, is_due);
    }

    /// Fits what may only see a batch after its use, counts the batch, and adds its episodes to `log`.
    pub(super) fn finish_update(
        &self,
        team: &mut Team,
        learner: &mut Learner,
        rollout: &Rollout,
        samples: &Samples,
        log: &mut Vec<Episode>,
    ) -> Result<()> {
        let has_settled = self.pacing.has_settled(self.progress(learner));
        let Learner { policy, values, observations, progress, .. } = learner;
        if let Some(baseline) = &mut values.linear_baseline {
            baseline.fit(team, policy, rollout, &samples.targets)?;
        }
        policy.has_met_masks |= rollout.has_met_masks;
        policy.bound_log_stds(samples.old.row(&policy.layout.clone(), 0));
        let longest_episode = progress.recent.iter().map(|episode| episode.length).max().unwrap_or(0);
        values.drop_if_stale(policy, rollout, self.estimator.discount.at(progress.steps), longest_episode);
        if let Some(statistics) = observations
            && statistics.observe(team, &policy.encoder, rollout.observations.view(), has_settled)
        {
            // The task has changed, and noise that has shrunk to suit the old one would find the new actions too slowly.
            policy.raise_log_stds(self.fresh_log_std);
        }
        progress.count(rollout, log);
        Ok(())
    }
}
