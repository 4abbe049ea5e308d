//! Learning up to a budget, with periodic evaluation and checkpoints.

use std::ops::ControlFlow;
use std::time::Instant;

use surefoot_base::{Result, Watch, refuse};
use surefoot_report::{Report, Run};
use surefoot_settings::{Choice, ConfigFile, Overrides};

use super::Agent;
use super::setup::check_evaluation;
use super::store::RunStore;
use crate::evaluate::{EvalOptions, evaluate};
use crate::learner::Learner;
use crate::parts::Parts;
use crate::run::{Record, checkpoint};

const MAX_STEPS: u64 = 1 << 60;

impl Agent {
    /// Trains for at least `steps` more steps, in whole iterations.
    pub fn learn(&mut self, steps: u64) -> Result<()> {
        self.learn_until(self.steps().saturating_add(steps), &(), |_| ControlFlow::Continue(()))
    }

    /// Trains up to a total of steps, with a `watch` that may interrupt and a `callback` that may stop at any record.
    ///
    /// However it ends, the agent stays usable and its run folder holds the last whole iteration.
    pub fn learn_until(
        &mut self,
        total_steps: u64,
        watch: &dyn Watch,
        mut callback: impl FnMut(&Record) -> ControlFlow<()>,
    ) -> Result<()> {
        self.begin(total_steps)?;
        let mut run = || {
            while self.advance(watch)?.is_some_and(|record| callback(record).is_continue()) {}
            Ok(())
        };
        let outcome = run();
        self.finish().and(outcome)
    }

    /// Sets the total of steps for [`Agent::advance`] to reach. Without `schedule_steps`, the schedules end there.
    pub fn begin(&mut self, total_steps: u64) -> Result<()> {
        if total_steps > MAX_STEPS {
            refuse!("a run can have at most {MAX_STEPS} steps, not {total_steps}");
        }
        self.budget = Some(total_steps);
        let progress = &mut self.learner.progress;
        progress.span = progress.span.for_budget(progress.steps, total_steps);
        self.write_config()
    }

    /// Changes settings from the next iteration on. It refuses those that a run is built from, and then changes none.
    pub fn set(&mut self, changes: &Overrides) -> Result<()> {
        let settings = self.settings.changed(changes)?;
        check_evaluation(&settings, &self.env)?;
        let parts = Parts::new(&settings, &self.learner.policy.layout, &self.code)?;
        // The checkpoint comes first, or a resume could repeat earlier iterations with the new settings.
        self.save_checkpoint()?;
        (self.settings, self.parts) = (settings, parts);
        let has_begun = self.folder.as_ref().is_some_and(|store| store.folder.has_begun());
        if has_begun { self.write_config() } else { Ok(()) }
    }

    /// Trains until the next record, or returns `None` if the budget or the target return has been reached.
    pub fn advance(&mut self, watch: &dyn Watch) -> Result<Option<&Record>> {
        if self.is_finished() { Ok(None) } else { self.round(watch).map(Some) }
    }

    /// Saves to the run folder, writes its report, and lets other processes open it.
    pub fn finish(&mut self) -> Result<()> {
        self.notices.extend(self.info_keys.take_notices());
        self.folder.iter_mut().for_each(|store| store.folder.prepare_to_finish());
        // The report may be the first to find the folder gone, and the new one then needs a checkpoint too.
        let saved =
            self.save_checkpoint().and_then(|()| self.save_report()).and_then(|()| self.save_checkpoint());
        if let Some(store) = &mut self.folder {
            store.folder.release();
            store.folder.moved_to().inspect(|&path| self.settings.out = Some(path.into()));
        }
        saved
    }

    fn save_report(&mut self) -> Result<()> {
        let records = self.history.len();
        let is_due = |store: &RunStore| store.folder.has_begun() && store.reported < records;
        let report = self.folder.as_ref().is_some_and(is_due).then(|| self.report());
        let Some((store, report)) = self.folder.as_mut().zip(report) else { return Ok(()) };
        store.reported = records;
        store.folder.report(store.report.insert(report))
    }

    pub(super) fn is_finished(&self) -> bool {
        self.budget.is_none_or(|budget| self.steps() >= budget)
    }

    pub(super) fn write_config(&mut self) -> Result<()> {
        let config = self.config();
        self.folder.iter_mut().try_for_each(|store| store.folder.begin(&config))
    }

    fn config(&self) -> ConfigFile {
        ConfigFile::of(&self.settings, self.env.0.name(), self.env.0.record(), self.budget)
    }

    /// The curves, the score and the diagnosis of the run so far.
    pub fn report(&self) -> Report {
        let name = self.settings.out.clone().unwrap_or_else(|| self.settings.algorithm.name().into());
        Report::new(vec![Run::new(name, self.config(), &self.history, &self.first_returns)])
    }

    /// The report that was last written to the run folder.
    pub fn saved_report(&self) -> Option<&Report> {
        self.folder.as_ref()?.report.as_ref()
    }

    fn save_checkpoint(&mut self) -> Result<()> {
        let is_due = |store: &&mut RunStore| {
            store.folder.has_begun() && (store.unsaved || store.folder.needs_checkpoint())
        };
        let Some(store) = self.folder.as_mut().filter(is_due) else { return Ok(()) };
        store.folder.checkpoint(&self.learner.policy, self.learner.best.as_ref(), |lengths| {
            checkpoint::encode(&self.learner, &store.envs, lengths)
        })?;
        (store.saved_at, store.unsaved) = (Instant::now(), false);
        Ok(())
    }

    /// Scores the policy if `eval_freq` says so, and keeps it if it is the best yet.
    pub(super) fn evaluate_if_due(&mut self, watch: &dyn Watch) -> Result<Option<f64>> {
        let Learner { policy, progress, best, .. } = &mut self.learner;
        if self.settings.eval_freq.is_none_or(|every| progress.steps / every == progress.evaluated_at / every)
        {
            return Ok(None);
        }
        let options = EvalOptions {
            episodes: self.settings.n_eval_episodes,
            seed: self.settings.seed,
            ..EvalOptions::default()
        };
        let evaluation = evaluate(policy, &self.env, options, watch)?;
        self.notices.extend(evaluation.notice().filter(|_| progress.best_return.is_none()));
        progress.evaluated_at = progress.steps;
        if progress.best_return.is_none_or(|best| evaluation.mean > best) {
            (progress.best_return, *best) = (Some(evaluation.mean), Some(policy.clone()));
        }
        Ok(Some(evaluation.mean))
    }

    pub(super) fn after_round(&mut self) -> Result<()> {
        let score = self.history.last().and_then(|record| record.eval_return);
        if score.zip(self.settings.target_return).is_some_and(|(score, target)| score >= target) {
            // The run is now complete, also for whoever resumes it.
            self.budget = Some(self.steps());
            self.write_config()?;
        }
        let is_best = score.is_some() && score == self.learner.progress.best_return;
        let is_due = |store: &RunStore| {
            is_best || store.saved_at.elapsed().as_secs_f64() >= self.settings.checkpoint_seconds
        };
        if self.folder.as_ref().is_some_and(is_due) { self.save_checkpoint() } else { Ok(()) }
    }
}
