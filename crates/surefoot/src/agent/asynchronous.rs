//! A3C: the same parts, run by several threads on shared parameters (Mnih et al. 2016, Algorithm S3).
//!
//! Each thread collects and differentiates with its own copy, however stale, and never waits for another's
//! batch. Only adding a finished gradient to the shared parameters, a few microseconds, is exclusive.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use surefoot_base::{Result, Watch};
use surefoot_env::random::{self, RngExt};
use surefoot_nn::Team;

use super::round_summary::RoundSummary;
use super::{Agent, Batch};
use crate::collect::WorkerHandle;
use crate::learner::Learner;
use crate::update::{Context, UpdateBuffers};

struct Shared<'a> {
    learner: &'a mut Learner,
    round: &'a mut RoundSummary,
    /// The steps at which the round ends.
    end: u64,
}

struct Thread<'a> {
    worker: &'a mut WorkerHandle,
    copy: Learner,
    batch: Batch,
    outcome: Result<()>,
}

impl Agent {
    pub(super) fn learn_asynchronously(&mut self, round: &mut RoundSummary, watch: &dyn Watch) -> Result<()> {
        self.refresh_normalizer();
        let parts = &self.parts;
        let length = parts.pacing.round_length * parts.pacing.iteration_steps;
        let end = (self.steps() + length).min(self.budget.unwrap_or(u64::MAX));
        let spawn = |worker| {
            let mut copy = self.learner.clone();
            copy.progress.rng = random::stream(self.learner.progress.rng.random());
            Thread { worker, copy, batch: Batch::default(), outcome: Ok(()) }
        };
        let mut threads: Vec<Thread> = self.collector.workers.iter_mut().map(spawn).collect();
        let count = threads.len() as f64;
        let shared = Mutex::new(Shared { learner: &mut self.learner, round, end });
        let lock = || shared.lock().unwrap_or_else(PoisonError::into_inner);

        let run = |Thread { worker, copy, batch: Batch { rollout, samples, .. }, .. }: &mut Thread| {
            let (team, buffers, mut rng) =
                (&mut Team::default(), &mut UpdateBuffers::default(), copy.progress.rng.clone());
            let mut goes_on = catch_up(copy, lock());
            while goes_on {
                let start = Instant::now();
                worker.collect(&copy.policy, parts.plan, rollout, watch)?;
                let collect_seconds = start.elapsed().as_secs_f64();

                if copy.values.statistics.scale.is_none() && parts.values.offsets_rewards {
                    // Whichever thread comes first chooses for all.
                    let Learner { values, progress, .. } = &mut *lock().learner;
                    if progress.steps == 0 && values.statistics.rewards.offset == 0.0 {
                        values.statistics.rewards.choose_offset(rollout);
                    }
                    copy.values.statistics.rewards = values.statistics.rewards;
                }
                parts.estimator.estimate(team, copy.models(), rollout, &mut rng, samples)?;
                if copy.values.statistics.scale.is_none() && parts.values.follows_targets {
                    // The first gradient has to be on the right scale too.
                    let mut shared = lock();
                    parts.track_targets(shared.learner, samples);
                    catch_up(copy, shared);
                }
                copy.values.scale_advantages(parts.values, samples);
                let context = Context {
                    samples,
                    progress: parts.progress(copy),
                    batch_size: parts.updater.batch_size,
                    watch,
                };
                let gradient =
                    parts.updater.problem(team, buffers, copy.trainable(), context).policy_gradient()?;
                copy.check_passes()?;

                // The gradient stays in the buffers, and the step is taken in the shared parameters.
                let mut shared = lock();
                let Shared { learner, round, .. } = &mut *shared;
                let context = Context { progress: parts.progress(learner), ..context };
                let mut problem = parts.updater.problem(team, buffers, learner.trainable(), context);
                problem.step(gradient);
                round.stats.gradient_norm = problem.finish();
                parts.track_targets(learner, samples);
                parts.finish_update(team, learner, rollout, samples, &mut round.episodes)?;
                learner.progress.iteration += 1;
                round.add(rollout, collect_seconds / count);
                goes_on = catch_up(copy, shared);
            }
            Ok(())
        };
        self.pool
            .everyone()
            .for_each(&mut threads, |_, thread| thread.outcome = run(thread).inspect_err(|_| lock().end = 0));

        for Thread { batch, outcome, .. } in threads {
            outcome?;
            if batch.rollout.rows() > 0 {
                self.batch = batch;
            }
        }
        Ok(())
    }
}

/// Brings `copy` up to date, and says whether the round goes on.
fn catch_up(copy: &mut Learner, shared: MutexGuard<Shared>) -> bool {
    let learner = &*shared.learner;
    copy.policy.model.set_parameters(learner.policy.model.parameters());
    if let Some((own, critic)) = copy.values.critic.as_mut().zip(learner.values.critic.as_ref()) {
        own.scale = critic.scale;
    }
    if let Some((own, model)) = copy.values.critic_network().zip(learner.values.critic_model()) {
        own.model.set_parameters(model.parameters());
    }
    (copy.values.statistics, copy.progress.steps) = (learner.values.statistics, learner.progress.steps);
    learner.progress.steps < shared.end
}
