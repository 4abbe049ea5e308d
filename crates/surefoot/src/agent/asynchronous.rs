//! A3C: the same parts, run by several threads on shared parameters (Mnih et al. 2016).
//!
//! Each thread collects and differentiates with its own copy, however stale, and never waits for another's
//! batch. Only adding a finished gradient to the shared parameters, a few microseconds, is exclusive.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use surefoot_env::random::{self, RngExt};
use surefoot_nn::Team;

use super::round::Round;
use super::{Agent, Batch};
use crate::collect::Member;
use crate::error::Result;
use crate::estimate::Estimator;
use crate::learner::Learner;
use crate::update::{Context, Updater};
use crate::watch::Watch;

struct Shared<'a> {
    learner: &'a mut Learner,
    round: &'a mut Round,
    /// The steps at which the round ends.
    end: u64,
}

struct Thread<'a> {
    member: &'a mut Member,
    copy: Learner,
    batch: Batch,
    outcome: Result<()>,
}

impl Agent {
    pub(super) fn learn_asynchronously(&mut self, round: &mut Round, watch: &dyn Watch) -> Result<()> {
        self.refresh_normalizer();
        let (settings, plan, user_baseline) = (&self.settings, self.plan, self.code.baseline.as_ref());
        let length = settings.round_length()
            * (settings.n_envs * settings.n_episodes.unwrap_or(settings.n_steps)) as u64;
        let end = (self.steps() + length).min(self.budget.unwrap_or(u64::MAX));
        let spawn = |member| {
            let mut copy = self.learner.clone();
            copy.ledger.rng = random::stream(self.learner.ledger.rng.random());
            Thread { member, copy, batch: Batch::default(), outcome: Ok(()) }
        };
        let mut threads: Vec<Thread> = self.crew.members.iter_mut().map(spawn).collect();
        let count = threads.len() as f64;
        let shared = Mutex::new(Shared { learner: &mut self.learner, round, end });
        let lock = || shared.lock().unwrap_or_else(PoisonError::into_inner);

        let run = |Thread { member, copy, batch: Batch { rollout, samples, .. }, .. }: &mut Thread| {
            let (team, mut updater, mut rng) =
                (&mut Team::default(), Updater::default(), copy.ledger.rng.clone());
            let mut goes_on = catch_up(copy, lock());
            while goes_on {
                let start = Instant::now();
                member.collect(&copy.policy, plan, rollout, watch)?;
                let collect_seconds = start.elapsed().as_secs_f64();
                if copy.ledger.unit.is_none() && settings.can_offset_rewards() {
                    // Whichever thread comes first chooses for all.
                    let mut shared = lock();
                    if shared.learner.ledger.steps == 0 && shared.learner.ledger.rewards.offset == 0.0 {
                        shared.learner.ledger.rewards.choose_offset(rollout);
                    }
                    copy.ledger.rewards = shared.learner.ledger.rewards;
                }
                Estimator { settings, learner: copy, user_baseline, vine: None }
                    .estimate(team, rollout, &mut rng, samples)?;
                if copy.ledger.unit.is_none() && settings.normalize_rewards {
                    // The first gradient has to be in sensible units too.
                    let mut shared = lock();
                    shared.learner.track_targets(settings, samples);
                    catch_up(copy, shared);
                }
                copy.scale_advantages(settings, samples);
                let context = Context { settings, samples, batch_size: settings.batch_size, watch };
                let slope = updater.step(team, copy, context, None, Some(&samples.states));
                copy.check_passes()?;
                let mut shared = lock();
                let Shared { learner, round, .. } = &mut *shared;
                updater.step(team, learner, context, Some(slope), None);
                learner.track_targets(settings, samples);
                learner.absorb(team, settings, rollout, samples, &mut round.episodes)?;
                learner.ledger.iteration += 1;
                round.report.gradient_norm = Some(slope.norm);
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
    if let Some((own, critic)) = copy.critic.as_mut().zip(learner.critic.as_ref()) {
        own.unit = critic.unit;
    }
    if let Some((own, model)) = copy.critic_network().zip(learner.critic_model()) {
        own.model.set_parameters(model.parameters());
    }
    (copy.ledger.unit, copy.ledger.steps) = (learner.ledger.unit, learner.ledger.steps);
    copy.ledger.rewards = learner.ledger.rewards;
    learner.ledger.steps < shared.end
}
