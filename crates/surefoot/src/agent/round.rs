//! The loop itself. A round is one iteration, or many tiny ones, and takes effect whole or not at all.

use std::collections::BTreeSet;
use std::time::Instant;

use super::{Agent, Batch};
use crate::collect::{Episode, Plan, Quota, Rollout};
use crate::error::{Result, refuse};
use crate::estimate::Estimator;
use crate::report::FIRST_EPISODES;
use crate::run::Record;
use crate::update::{Context, Report};
use crate::watch::Watch;

const KEPT_EPISODES: usize = 10_000;

/// What the iterations of a round have to tell. The last one's batch is in the agent.
#[derive(Default)]
pub(super) struct Round {
    pub report: Report,
    pub episodes: Vec<Episode>,
    pub info_keys: BTreeSet<String>,
    pub collect_seconds: f64,
    pub reward_range: Option<[f64; 2]>,
}

impl Round {
    pub fn add(&mut self, rollout: &Rollout, collect_seconds: f64) {
        self.collect_seconds += collect_seconds;
        self.info_keys.extend(rollout.info_keys.iter().cloned());
        let widen = |[low, high]: [f64; 2], &reward: &f64| {
            [if reward < low { reward } else { low }, if reward > high { reward } else { high }]
        };
        let known = self.reward_range.or(rollout.rewards.first().map(|&first| [first; 2]));
        self.reward_range = known.map(|known| rollout.rewards.iter().fold(known, widen));
    }
}

impl Agent {
    /// Collects a batch with the policy as it is. Nothing is learned or counted until [`Agent::update`].
    pub fn collect(&mut self, watch: &dyn Watch) -> Result<Batch> {
        self.return_to_boundary(watch)?;
        self.prepare(watch)?;
        self.fill_batch(self.plan, watch)?;
        Ok(Batch { policy: Some(self.policy().clone()), ..self.batch.clone() })
    }

    /// Finishes the iteration that [`Agent::collect`] began.
    pub fn update(&mut self, batch: &Batch, watch: &dyn Watch) -> Result<&Record> {
        if !batch.policy.as_ref().is_some_and(|policy| policy.acts_like(self.policy())) {
            refuse!("the policy has changed since this batch was collected: collect a new one");
        }
        if self.folder.as_ref().is_some_and(|saving| !saving.folder.has_begun()) {
            self.write_config()?;
        }
        self.batch = Batch { policy: None, ..batch.clone() };
        self.learner.ledger.seconds += batch.collect_seconds;
        self.transact(watch, |agent, round| {
            agent.learn_from_batch(agent.settings.batch_size, round, watch)?;
            agent.learner.ledger.iteration += 1;
            Ok(())
        })
    }

    /// Runs a round, which ends early at the budget.
    pub(super) fn round(&mut self, watch: &dyn Watch) -> Result<&Record> {
        self.return_to_boundary(watch)?;
        self.transact(watch, |agent, round| {
            agent.prepare(watch)?;
            if agent.settings.asynchronous {
                return agent.learn_asynchronously(round, watch);
            }
            loop {
                agent.iterate(round, watch)?;
                if agent.learner.ledger.iteration.is_multiple_of(agent.settings.round_length())
                    || agent.is_finished()
                {
                    return Ok(());
                }
            }
        })
    }

    /// Runs one iteration, in several smaller updates if the budget is too small for enough whole ones.
    fn iterate(&mut self, round: &mut Round, watch: &dyn Watch) -> Result<()> {
        let parts = self.settings.updates_per_iteration(self.learner.ledger.span.end);
        for part in 0..parts {
            let quota = match self.plan.quota {
                Quota::Steps(steps) => Quota::Steps((part + 1) * steps / parts - part * steps / parts),
                episodes => episodes,
            };
            self.fill_batch(Plan { quota, ..self.plan }, watch)?;
            self.learn_from_batch(self.settings.batch_size.div_ceil(parts), round, watch)?;
        }
        self.learner.ledger.iteration += 1;
        Ok(())
    }

    pub(super) fn fill_batch(&mut self, plan: Plan, watch: &dyn Watch) -> Result<()> {
        self.refresh_normalizer();
        let start = Instant::now();
        let Batch { rollout, samples, collect_seconds, .. } = &mut self.batch;
        self.crew.collect(&mut self.pool, &self.learner.policy, plan, rollout, watch)?;
        *collect_seconds = start.elapsed().as_secs_f64();
        if self.learner.ledger.steps == 0 && self.settings.can_offset_rewards() {
            self.learner.ledger.rewards.choose_offset(rollout);
        }
        let mut rng = self.learner.ledger.rng.clone();
        let (settings, learner) = (&self.settings, &self.learner);
        Estimator { settings, learner, user_baseline: self.code.baseline.as_ref(), vine: self.plan.vine }
            .estimate(&mut self.pool.team(), rollout, &mut rng, samples)?;
        self.learner.ledger.rng = rng;
        Ok(())
    }

    pub(super) fn refresh_normalizer(&mut self) {
        if let Some(change) = self.learner.refresh_normalizer(&self.settings) {
            self.refresh = Some(change);
        }
    }

    fn learn_from_batch(&mut self, batch_size: usize, round: &mut Round, watch: &dyn Watch) -> Result<()> {
        let (team, Batch { rollout, samples, collect_seconds, .. }) =
            (&mut self.pool.team(), &mut self.batch);
        self.learner.track_targets(&self.settings, samples);
        self.learner.scale_advantages(&self.settings, samples);
        round.report = self.updater.update(
            team,
            &mut self.learner,
            Context { settings: &self.settings, samples, batch_size, watch },
        )?;
        round.add(rollout, *collect_seconds);
        self.learner.absorb(team, &self.settings, rollout, samples, &mut round.episodes)
    }

    /// Does `work` and records it. If anything fails, the agent is as it was before.
    fn transact(
        &mut self,
        watch: &dyn Watch,
        work: impl FnOnce(&mut Self, &mut Round) -> Result<()>,
    ) -> Result<&Record> {
        let (start, before, mut round) = (Instant::now(), self.learner.clone(), Round::default());
        let attempt = || -> Result<Record> {
            work(self, &mut round)?;
            self.check_info_keys(&round.info_keys, round.episodes.len())?;
            let mut record = self.diagnose(&round)?;
            record.eval_return = self.evaluate_if_due(watch)?;
            let envs = self.folder.is_some().then(|| self.crew.state(watch)).transpose()?;
            self.learner.ledger.seconds += start.elapsed().as_secs_f64();
            record.seconds = self.learner.ledger.seconds;
            if let Some((saving, envs)) = self.folder.as_mut().zip(envs) {
                saving.folder.log(&record, &round.episodes)?;
                (saving.envs, saving.unsaved) = (envs, true);
            }
            Ok(record)
        };
        let record = attempt().inspect_err(|_| {
            self.learner = before;
            self.refresh = None;
            self.folder.iter_mut().for_each(|saving| saving.strayed = true);
        })?;
        let missing = FIRST_EPISODES.saturating_sub(self.first_returns.len());
        self.first_returns.extend(round.episodes.iter().take(missing).map(|episode| episode.total_reward));
        self.episodes.extend(round.episodes);
        self.episodes.drain(..self.episodes.len().saturating_sub(KEPT_EPISODES));
        self.history.push(record);
        self.after_round()?;
        Ok(&self.history[self.history.len() - 1])
    }

    /// Lets `change` act on the environments between iterations, and keeps what it does through any rollback.
    pub fn change_envs<T>(&mut self, watch: &dyn Watch, change: impl FnOnce() -> T) -> Result<T> {
        self.return_to_boundary(watch)?;
        let result = change();
        if let Some(saving) = &mut self.folder {
            (saving.envs, saving.unsaved) = (self.crew.state(watch)?, true);
        }
        Ok(result)
    }

    /// Keeps `changes`, the source's record of what the user has changed in the environments, in the checkpoint.
    ///
    /// Scores on another task do not compare, so if they differ from the last ones, the best score starts anew.
    pub fn set_task(&mut self, changes: Vec<u8>) {
        if *self.learner.task != *changes {
            // The last best policy stays until the next evaluation replaces it.
            (self.learner.task, self.learner.ledger.best_return) = (changes.into(), None);
            self.folder.iter_mut().for_each(|saving| saving.unsaved = true);
        }
    }

    /// Gives up the episodes under way, as it has to when something else has stepped the environments.
    pub fn abandon_episodes(&mut self, watch: &dyn Watch) -> Result<()> {
        self.return_to_boundary(watch)?;
        self.crew.abandon_episodes(watch)?;
        self.change_envs(watch, || ())
    }

    /// Puts the environments back where the last whole round left them, so that a failed one leaves no trace.
    fn return_to_boundary(&mut self, watch: &dyn Watch) -> Result<()> {
        if let Some(saving) = self.folder.as_mut().filter(|saving| saving.strayed) {
            self.crew.restore(&saving.envs, watch)?;
            saving.strayed = false;
        }
        Ok(())
    }
}
