//! A round is one iteration, or many tiny ones, and takes effect whole or not at all.

use std::time::Instant;

use surefoot_base::{Result, Watch, refuse};
use surefoot_report::FIRST_EPISODES;

use super::round_summary::RoundSummary;
use super::{Agent, Batch};
use crate::run::Record;

const KEPT_EPISODES: usize = 10_000;

impl Agent {
    /// Collects a batch with the policy as it is. Nothing is learned or counted until [`Agent::update`].
    pub fn collect(&mut self, watch: &dyn Watch) -> Result<Batch> {
        self.return_to_boundary(watch)?;
        self.prepare(watch)?;
        self.collect_and_estimate(self.parts.plan, watch)?;
        Ok(Batch { policy: Some(self.policy().clone()), ..self.batch.clone() })
    }

    /// Finishes the iteration that [`Agent::collect`] began.
    pub fn update(&mut self, batch: &Batch, watch: &dyn Watch) -> Result<&Record> {
        if !batch.policy.as_ref().is_some_and(|policy| policy.acts_like(self.policy())) {
            refuse!("the policy has changed since this batch was collected: collect a new one");
        }
        if self.folder.as_ref().is_some_and(|store| !store.folder.has_begun()) {
            self.write_config()?;
        }
        self.batch = Batch { policy: None, ..batch.clone() };
        self.learner.progress.seconds += batch.collect_seconds;
        self.transact(watch, |agent, round| {
            agent.update_and_count(agent.parts.updater.batch_size, round, watch)?;
            agent.learner.progress.iteration += 1;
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
                if agent.learner.progress.iteration.is_multiple_of(agent.parts.pacing.round_length)
                    || agent.is_finished()
                {
                    return Ok(());
                }
            }
        })
    }

    /// Does `work` and records it. If anything fails, the agent is as it was before.
    fn transact(
        &mut self,
        watch: &dyn Watch,
        work: impl FnOnce(&mut Self, &mut RoundSummary) -> Result<()>,
    ) -> Result<&Record> {
        let (start, before, mut round) = (Instant::now(), self.learner.clone(), RoundSummary::default());
        let attempt = || -> Result<Record> {
            work(self, &mut round)?;
            self.info_keys.add(&round.info_keys, round.episodes.len(), self.learner.progress.episodes)?;
            let mut record = self.record(&round)?;
            record.eval_return = self.evaluate_if_due(watch)?;
            let envs = self.folder.is_some().then(|| self.collector.state(watch)).transpose()?;
            self.learner.progress.seconds += start.elapsed().as_secs_f64();
            record.seconds = self.learner.progress.seconds;
            if let Some((store, envs)) = self.folder.as_mut().zip(envs) {
                store.folder.log(&record, &round.episodes)?;
                (store.envs, store.unsaved) = (envs, true);
            }
            Ok(record)
        };
        let record = attempt().inspect_err(|_| {
            self.learner = before;
            self.refresh = None;
            self.folder.iter_mut().for_each(|store| store.are_envs_ahead = true);
        })?;
        let missing = FIRST_EPISODES.saturating_sub(self.first_returns.len());
        self.first_returns.extend(round.episodes.iter().take(missing).map(|episode| episode.total_reward));
        self.episodes.extend(round.episodes);
        self.episodes.drain(..self.episodes.len().saturating_sub(KEPT_EPISODES));
        self.history.push(record);
        self.after_round()?;
        Ok(&self.history[self.history.len() - 1])
    }
}
