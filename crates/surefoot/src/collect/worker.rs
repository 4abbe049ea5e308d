//! The collection loop, which every thread, process and Ray actor runs on its own environments.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use surefoot_base::{Result, ThrottledWatch, Watch};
use surefoot_env::random::{self, RngExt};
use surefoot_env::{EnvSpec, Envs, NoSnapshot, Rng, Snapshot, Status};
use surefoot_nn::Team;
use surefoot_report::Episode;

use super::plan::{EnvShard, Quota, RolloutPlan};
use super::restart::RestartPolicy;
use super::rollout::{End, Rollout, Segment};
use super::stepper::{EpisodeProgress, Stepper};
use super::vine::BranchPoints;
use crate::policy::Policy;
use crate::spacing::{push, spaced};
use crate::streams::env_seed;

/// The entry of an episode's info that holds its return, where the rewards to learn from are in other units.
pub const RAW_RETURN: &str = "surefoot.raw_return";

/// Whole episodes are kept in memory, so one that never ends has to be refused at some point.
const MAX_WHOLE_EPISODE: u64 = 1_000_000;

/// One environment between iterations.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EnvState {
    rng: Rng,
    pub snapshot: Option<Snapshot>,
    /// The episode under way, and its last observation.
    pub episode: Option<(EpisodeProgress, Vec<f32>)>,
}

/// Runs the collection loop on a shard of the environments.
#[repr(align(128))]
pub struct RolloutWorker {
    pub(super) stepper: Stepper,
    /// Each environment's stream for actions and seeds.
    pub(super) rngs: Vec<Rng>,
    /// Each environment's observation, while all are in mid-episode.
    pub(super) last_observations: Option<Vec<Vec<f32>>>,
    /// Each environment's part of the rollout.
    pub(super) rollouts: Vec<Rollout>,
    /// Each environment's crashes since its last good step.
    restarts: Vec<RestartPolicy>,
    /// Whether snapshots have passed the replay check.
    pub(super) trusts_snapshots: bool,
}

impl RolloutWorker {
    /// A worker for `envs`, which are `shard` of a run's environments.
    pub fn new(envs: Box<dyn Envs>, shard: EnvShard) -> Result<Self> {
        let indices = shard.first..shard.first + envs.count();
        Ok(Self {
            rollouts: spaced(vec![Rollout::default(); envs.count()]),
            restarts: spaced(vec![RestartPolicy::for_first_steps(); envs.count()]),
            stepper: Stepper::new(envs, shard.first, shard.options)?,
            rngs: spaced(indices.map(|index| random::stream(random::derive(shard.seed, index as u64)))),
            last_observations: None,
            trusts_snapshots: false,
        })
    }

    pub(super) fn spec(&self) -> &EnvSpec {
        self.stepper.envs.spec()
    }

    /// Fills the rollouts. After a failure, the next call starts new episodes.
    pub(super) fn collect(
        &mut self,
        team: &mut Team,
        policy: &Policy,
        plan: RolloutPlan,
        watch: &dyn Watch,
    ) -> Result<()> {
        self.rollouts.iter_mut().for_each(Rollout::clear);
        let mut last_observations = self.resume_episodes(policy)?;
        let mut points = plan.vine.map(|vine| BranchPoints::new(vine, &mut self.rngs));
        let (mut throttled, mut total) = (ThrottledWatch::default(), 0);
        let lockstep = self.stepper.envs.is_lockstep();
        while !self.stepper.active.is_empty() {
            self.stepper.choose(team, policy, |_, env, distribution, sample| {
                distribution.sample(&mut self.rngs[env], sample)
            })?;
            if let Some(points) = &mut points {
                points.choose_among(&mut self.stepper, &self.rollouts)?;
            }
            self.stepper.step(policy)?;
            let before = total;
            let mut any_full = false;
            for row in 0..self.stepper.active.len() {
                total += usize::from(self.record(policy, row, plan.quota)?);
                any_full |= is_full(&self.rollouts[self.stepper.active[row]], plan.quota);
            }
            throttled.count(total - before, watch)?;
            // Environments in lockstep cannot wait for each other in mid-episode, so they share one quota.
            let all_full = match plan.quota {
                Quota::Steps(steps) if lockstep => Some(total >= steps * self.rollouts.len()),
                _ => None,
            };
            if all_full.unwrap_or(any_full) {
                self.stepper.deactivate(|stepper, row| {
                    let (env, rollout) = (stepper.active[row], &mut self.rollouts[stepper.active[row]]);
                    let full = all_full.unwrap_or(is_full(rollout, plan.quota));
                    if full {
                        stepper.observation(row).clone_into(&mut last_observations[env]);
                        close(stepper, policy, row, rollout, End::Cut)?;
                    }
                    Ok(full)
                })?;
            }
        }
        if let Some(points) = points {
            points.branch(&mut self.stepper, &mut self.rngs, &mut self.rollouts, policy, watch)?;
        }
        self.rollouts[0].has_met_masks = self.stepper.masks.has_needed_given;
        self.rollouts[0].restarts = self.stepper.envs.take_restarts();
        self.last_observations = matches!(plan.quota, Quota::Steps(_)).then_some(last_observations);
        Ok(())
    }

    /// Makes every environment active, and returns the memory for their last observations.
    pub(super) fn resume_episodes(&mut self, policy: &Policy) -> Result<Vec<Vec<f32>>> {
        self.stepper.deactivate_all();
        if let Some(last_observations) = self.last_observations.take() {
            self.stepper.follow_origin(policy);
            last_observations
                .iter()
                .enumerate()
                .for_each(|(env, observation)| self.stepper.activate(env, observation));
            return Ok(last_observations);
        }
        let seeds: Vec<u64> = self.rngs.iter_mut().map(|rng| env_seed(rng.random())).collect();
        self.stepper.start_all(policy, &seeds)?;
        Ok((0..seeds.len()).map(|row| self.stepper.observation(row).into()).collect())
    }

    /// Adds the step that `row` has just taken to its rollout, and says whether there was one.
    #[inline]
    fn record(&mut self, policy: &Policy, row: usize, quota: Quota) -> Result<bool> {
        let stepper = &mut self.stepper;
        let (env, outcome) = (stepper.active[row], stepper.outcomes[row]);
        let rollout = &mut self.rollouts[env];
        let [observation, outputs, action] = stepper.last_decision(policy, row);
        let end = match outcome.status {
            Status::Running | Status::LostLife => None,
            Status::Terminated => Some(End::Terminated),
            Status::Truncated => Some(End::Truncated),
            Status::Started => return Ok(false),
            Status::Restarted => {
                match quota {
                    Quota::Steps(_) => {
                        add_segment(stepper, policy, row, rollout, observation, End::Cut, None)
                    }
                    Quota::Episodes(_) => rollout.drop_open_rows(),
                }
                stepper.episodes_so_far[env] = EpisodeProgress::default();
                if !self.restarts[env].allows_another() {
                    return Err(
                        stepper.fault(row, "it keeps crashing at its first step, so restarting cannot help")
                    );
                }
                return Ok(false);
            }
        };
        policy.encoder.store(observation, &mut rollout.observations);
        push(&mut rollout.outputs, outputs);
        push(&mut rollout.actions, action);
        rollout.rewards.push(outcome.reward);
        self.restarts[env].take_count();
        let EpisodeProgress { steps: length, reward: total_reward } = stepper.episodes_so_far[env];
        if let Some(end) = end {
            close(stepper, policy, row, rollout, end)?;
            let mut info: BTreeMap<_, _> = stepper.envs.episode_info(env)?.into_iter().collect();
            rollout.info_keys.extend(stepper.envs.episode_info_keys(env)?);
            rollout.episodes.push(Episode {
                env: stepper.first + env,
                steps: rollout.rows() as u64,
                total_reward: info.remove(RAW_RETURN).unwrap_or(total_reward),
                length,
                info,
            });
            if quota != Quota::Episodes(rollout.episodes.len()) {
                stepper.reset(policy, row, None)?;
            }
        } else if outcome.status == Status::LostLife {
            close(stepper, policy, row, rollout, End::Terminated)?;
        } else if length >= MAX_WHOLE_EPISODE && matches!(quota, Quota::Episodes(_)) {
            return Err(
                stepper.fault(row, "it has not ended, and whole episodes are needed: set max_episode_steps")
            );
        }
        Ok(true)
    }

    pub(super) fn state(&mut self) -> Result<Vec<EnvState>> {
        let state = |(env, rng): (usize, &Rng)| {
            let snapshot = match self.trusts_snapshots.then(|| self.stepper.envs.snapshot(env)) {
                Some(Err(reason)) if reason.is::<NoSnapshot>() => None,
                snapshot => snapshot.transpose()?,
            };
            let episode = self
                .last_observations
                .as_ref()
                .map(|last_observations| (self.stepper.episodes_so_far[env], last_observations[env].clone()));
            Ok(EnvState { rng: rng.clone(), snapshot, episode })
        };
        self.rngs.iter().enumerate().map(state).collect()
    }

    /// Returns to `states`. Episodes go on only if all have snapshots; otherwise new ones will start.
    pub(super) fn restore(&mut self, states: &[EnvState]) -> Result<()> {
        self.last_observations = None;
        self.rngs = spaced(states.iter().map(|state| state.rng.clone()));
        let snapshots: Option<Vec<_>> = states.iter().map(|state| state.snapshot.as_ref()).collect();
        let Some(snapshots) = snapshots else { return Ok(()) };
        for (env, snapshot) in snapshots.into_iter().enumerate() {
            self.stepper.envs.restore(env, snapshot, None)?;
        }
        self.trusts_snapshots = true;
        if let Some(episodes) = states.iter().map(|state| state.episode.clone()).collect::<Option<Vec<_>>>() {
            let (episodes_so_far, observations): (Vec<_>, _) = episodes.into_iter().unzip();
            (self.stepper.episodes_so_far, self.last_observations) =
                (spaced(episodes_so_far), Some(observations));
        }
        Ok(())
    }
}

#[inline]
fn is_full(rollout: &Rollout, quota: Quota) -> bool {
    match quota {
        Quota::Steps(steps) => rollout.rows() >= steps,
        Quota::Episodes(episodes) => rollout.episodes.len() >= episodes,
    }
}

/// Ends the rollout's open segment at the row's present observation.
fn close(stepper: &mut Stepper, policy: &Policy, row: usize, rollout: &mut Rollout, end: End) -> Result<()> {
    let needs_mask = end != End::Terminated && !rollout.open_rows().is_empty();
    let mask = if needs_mask { stepper.mask(policy, row)? } else { None };
    add_segment(stepper, policy, row, rollout, stepper.observation(row), end, mask);
    Ok(())
}

fn add_segment(
    stepper: &Stepper,
    policy: &Policy,
    row: usize,
    rollout: &mut Rollout,
    last: &[f32],
    end: End,
    final_mask: Option<Vec<bool>>,
) {
    let (env, rows) = (stepper.active[row], rollout.open_rows());
    if !rows.is_empty() {
        let first_step = stepper.episodes_so_far[env].steps - rows.len() as u64;
        rollout.segments.push(Segment { rows, env: stepper.first + env, first_step, end, final_mask });
        policy.encoder.store(last, &mut rollout.finals);
    }
}
