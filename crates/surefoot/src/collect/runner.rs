//! The collection loop.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use surefoot_env::random::{self, RngExt};
use surefoot_env::{EnvSpec, Envs, NoSnapshot, Rng, Snapshot, Status};
use surefoot_nn::Team;

use super::rollout::{End, Episode, Rollout, Segment};
use super::stage::{Rules, Stage, Tally};
use super::vine::{Roots, VinePlan};
use crate::environment::RAW_RETURN;
use crate::error::Result;
use crate::policy::Policy;
use crate::settings::Settings;
use crate::spacing::{push, spaced};
use crate::streams::{Stream, env_seed};
use crate::watch::{Pacer, Watch};

/// Whole episodes are kept in memory, so one that never ends has to be refused at some point.
const MAX_WHOLE_EPISODE: u64 = 1_000_000;
const MAX_FAILURES_IN_A_ROW: u32 = 100;

/// The environments that one thread or process runs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Share {
    /// The index of the first.
    pub first: usize,
    /// How many.
    pub count: usize,
    /// The seed that each one's stream is derived from, with its index.
    pub seed: u64,
    /// What stands between them and the policy.
    pub rules: Rules,
}

impl Share {
    /// Splits a run's environments evenly into at most `parts` shares.
    pub fn split(settings: &Settings, parts: usize) -> Vec<Self> {
        let Settings { n_envs, max_episode_steps, action_masking, frame_stack, clip_rewards, .. } = *settings;
        let rules = Rules { max_episode_steps, action_masking, frame_stack, clip_rewards };
        let parts = parts.clamp(1, n_envs);
        let share = |part| {
            let first = part * n_envs / parts;
            let count = (part + 1) * n_envs / parts - first;
            Self { first, count, seed: Stream::Environments.seed(settings.seed), rules }
        };
        (0..parts).map(share).collect()
    }
}

/// How much to collect from each environment.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Quota {
    Steps(usize),
    Episodes(usize),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub quota: Quota,
    pub vine: Option<VinePlan>,
}

/// One environment between iterations.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct EnvState {
    rng: Rng,
    pub snapshot: Option<Snapshot>,
    /// The episode under way, and its last observation.
    pub episode: Option<(Tally, Vec<f32>)>,
}

/// Runs the collection loop on a share of the environments.
#[repr(align(128))]
pub struct Runner {
    pub(super) stage: Stage,
    /// Each environment's stream for actions and seeds.
    pub(super) rngs: Vec<Rng>,
    /// Each environment's observation, while all are in mid-episode.
    pub(super) resting: Option<Vec<Vec<f32>>>,
    /// Each environment's part of the rollout.
    pub(super) tracks: Vec<Rollout>,
    /// Each environment's crashes since its last good step.
    failures: Vec<u32>,
    /// Whether snapshots have passed the replay check.
    pub(super) trusts_snapshots: bool,
    /// The last policy that came from another process.
    pub(super) received: Option<Policy>,
}

impl Runner {
    /// A runner for `envs`, which are `share` of a run's environments.
    pub fn new(envs: Box<dyn Envs>, share: Share) -> Result<Self> {
        let indices = share.first..share.first + envs.count();
        Ok(Self {
            tracks: spaced(vec![Rollout::default(); envs.count()]),
            failures: spaced(vec![0; envs.count()]),
            stage: Stage::new(envs, share.first, share.rules)?,
            rngs: spaced(indices.map(|index| random::stream(random::derive(share.seed, index as u64)))),
            resting: None,
            trusts_snapshots: false,
            received: None,
        })
    }

    pub(super) fn spec(&self) -> &EnvSpec {
        self.stage.envs.spec()
    }

    /// Fills the tracks. After a failure, the next call starts new episodes.
    pub(super) fn collect(
        &mut self,
        team: &mut Team,
        policy: &Policy,
        plan: Plan,
        watch: &dyn Watch,
    ) -> Result<()> {
        self.tracks.iter_mut().for_each(Rollout::clear);
        let mut resting = self.wake(policy)?;
        let mut roots = plan.vine.map(|vine| Roots::new(vine, &mut self.rngs));
        let (mut pacer, mut total) = (Pacer::new(), 0);
        let lockstep = self.stage.envs.is_lockstep();
        while !self.stage.active.is_empty() {
            self.stage.choose(team, policy, |_, env, distribution, sample| {
                distribution.sample(&mut self.rngs[env], sample)
            })?;
            if let Some(roots) = &mut roots {
                roots.plant(&mut self.stage, &self.tracks)?;
            }
            self.stage.step(policy)?;
            let before = total;
            let mut any_full = false;
            for row in 0..self.stage.active.len() {
                total += usize::from(self.record(policy, row, plan.quota)?);
                any_full |= is_full(&self.tracks[self.stage.active[row]], plan.quota);
            }
            pacer.count(total - before, watch)?;
            // Environments in lockstep cannot wait for each other in mid-episode, so they share one quota.
            let all_full = match plan.quota {
                Quota::Steps(steps) if lockstep => Some(total >= steps * self.tracks.len()),
                _ => None,
            };
            if all_full.unwrap_or(any_full) {
                self.stage.retire(|stage, row| {
                    let (env, track) = (stage.active[row], &mut self.tracks[stage.active[row]]);
                    let full = all_full.unwrap_or(is_full(track, plan.quota));
                    if full {
                        stage.observation(row).clone_into(&mut resting[env]);
                        close(stage, policy, row, track, End::Cut)?;
                    }
                    Ok(full)
                })?;
            }
        }
        if let Some(roots) = roots {
            roots.branch(self, policy, watch)?;
        }
        self.tracks[0].has_met_masks = self.stage.masks.has_needed_given;
        self.tracks[0].restarts = self.stage.envs.take_restarts();
        self.resting = matches!(plan.quota, Quota::Steps(_)).then_some(resting);
        Ok(())
    }

    /// Makes every environment active, and returns the memory for their resting observations.
    pub(super) fn wake(&mut self, policy: &Policy) -> Result<Vec<Vec<f32>>> {
        self.stage.retire_all();
        if let Some(resting) = self.resting.take() {
            self.stage.follow_origin(policy);
            resting.iter().enumerate().for_each(|(env, observation)| self.stage.activate(env, observation));
            return Ok(resting);
        }
        let seeds: Vec<u64> = self.rngs.iter_mut().map(|rng| env_seed(rng.random())).collect();
        self.stage.start_all(policy, &seeds)?;
        Ok((0..seeds.len()).map(|row| self.stage.observation(row).into()).collect())
    }

    /// Adds the step that `row` has just taken to its track, and says whether there was one.
    #[inline]
    fn record(&mut self, policy: &Policy, row: usize, quota: Quota) -> Result<bool> {
        let stage = &mut self.stage;
        let (env, outcome) = (stage.active[row], stage.outcomes[row]);
        let track = &mut self.tracks[env];
        let [observation, outputs, action] = stage.last_decision(policy, row);
        let end = match outcome.status {
            Status::Running | Status::LostLife => None,
            Status::Terminated => Some(End::Terminated),
            Status::Truncated => Some(End::Truncated),
            Status::Started => return Ok(false),
            Status::Restarted => {
                match quota {
                    Quota::Steps(_) => add_segment(stage, policy, row, track, observation, End::Cut, None),
                    Quota::Episodes(_) => track.drop_open_rows(),
                }
                stage.tallies[env] = Tally::default();
                self.failures[env] += 1;
                if self.failures[env] > MAX_FAILURES_IN_A_ROW {
                    return Err(
                        stage.fault(row, "it keeps crashing at its first step, so restarting cannot help")
                    );
                }
                return Ok(false);
            }
        };
        policy.encoder.store(observation, &mut track.observations);
        push(&mut track.outputs, outputs);
        push(&mut track.actions, action);
        track.rewards.push(outcome.reward);
        self.failures[env] = 0;
        let Tally { steps: length, reward: total_reward } = stage.tallies[env];
        if let Some(end) = end {
            close(stage, policy, row, track, end)?;
            let mut info: BTreeMap<_, _> = stage.envs.episode_info(env)?.into_iter().collect();
            track.info_keys.extend(stage.envs.episode_info_keys(env)?);
            track.episodes.push(Episode {
                env: stage.first + env,
                steps: track.rows() as u64,
                total_reward: info.remove(RAW_RETURN).unwrap_or(total_reward),
                length,
                info,
            });
            if quota != Quota::Episodes(track.episodes.len()) {
                stage.reset(policy, row, None)?;
            }
        } else if outcome.status == Status::LostLife {
            close(stage, policy, row, track, End::Terminated)?;
        } else if length >= MAX_WHOLE_EPISODE && matches!(quota, Quota::Episodes(_)) {
            return Err(
                stage.fault(row, "it has not ended, and whole episodes are needed: set max_episode_steps")
            );
        }
        Ok(true)
    }

    pub(super) fn state(&mut self) -> Result<Vec<EnvState>> {
        let state = |(env, rng): (usize, &Rng)| {
            let snapshot = match self.trusts_snapshots.then(|| self.stage.envs.snapshot(env)) {
                Some(Err(reason)) if reason.is::<NoSnapshot>() => None,
                snapshot => snapshot.transpose()?,
            };
            let episode =
                self.resting.as_ref().map(|resting| (self.stage.tallies[env], resting[env].clone()));
            Ok(EnvState { rng: rng.clone(), snapshot, episode })
        };
        self.rngs.iter().enumerate().map(state).collect()
    }

    /// Returns to `states`. Episodes go on only if all have snapshots; otherwise new ones will start.
    pub(super) fn restore(&mut self, states: &[EnvState]) -> Result<()> {
        self.resting = None;
        self.rngs = spaced(states.iter().map(|state| state.rng.clone()));
        let snapshots: Option<Vec<_>> = states.iter().map(|state| state.snapshot.as_ref()).collect();
        let Some(snapshots) = snapshots else { return Ok(()) };
        for (env, snapshot) in snapshots.into_iter().enumerate() {
            self.stage.envs.restore(env, snapshot, None)?;
        }
        self.trusts_snapshots = true;
        if let Some(episodes) = states.iter().map(|state| state.episode.clone()).collect::<Option<Vec<_>>>() {
            let (tallies, observations): (Vec<_>, _) = episodes.into_iter().unzip();
            (self.stage.tallies, self.resting) = (spaced(tallies), Some(observations));
        }
        Ok(())
    }
}

#[inline]
fn is_full(track: &Rollout, quota: Quota) -> bool {
    match quota {
        Quota::Steps(steps) => track.rows() >= steps,
        Quota::Episodes(episodes) => track.episodes.len() >= episodes,
    }
}

/// Ends the track's open segment at the row's present observation.
fn close(stage: &mut Stage, policy: &Policy, row: usize, track: &mut Rollout, end: End) -> Result<()> {
    let needs_mask = end != End::Terminated && !track.open_rows().is_empty();
    let mask = if needs_mask { stage.mask(policy, row)? } else { None };
    add_segment(stage, policy, row, track, stage.observation(row), end, mask);
    Ok(())
}

fn add_segment(
    stage: &Stage,
    policy: &Policy,
    row: usize,
    track: &mut Rollout,
    last: &[f32],
    end: End,
    final_mask: Option<Vec<bool>>,
) {
    let (env, rows) = (stage.active[row], track.open_rows());
    if !rows.is_empty() {
        let first_step = stage.tallies[env].steps - rows.len() as u64;
        track.segments.push(Segment { rows, env: stage.first + env, first_step, end, final_mask });
        policy.encoder.store(last, &mut track.finals);
    }
}
