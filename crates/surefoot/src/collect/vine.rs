//! Vine sampling: from snapshots of some trunk states, try several actions and roll each out
//! (Schulman et al. 2015, section 5.2).

use surefoot_base::{Result, ThrottledWatch, Watch};
use surefoot_env::random::{self, RngExt};
use surefoot_env::{Rng, Snapshot, Status};
use surefoot_nn::Team;

use super::plan::{FirstAction, VinePlan};
use super::rollout::{Branch, Rollout, Vines};
use super::stepper::{EpisodeProgress, Stepper};
use crate::policy::{Distribution, Policy};
use crate::streams::env_seed;

/// A branch ends when further rewards would weigh less than this.
const NEGLIGIBLE_DISCOUNT: f64 = 1e-9;

impl VinePlan {
    /// Picks the first action of branch `index`, and returns its log-probability under the proposal.
    fn pick(&self, index: usize, distribution: Distribution, rng: &mut Rng, action: &mut [f32]) -> f32 {
        match self.first_action {
            FirstAction::Each if distribution.allows(index) => {
                action[0] = index as f32;
                0.0
            }
            // A forbidden action must not reach the environment. The one in its place gets no weight.
            FirstAction::Each => {
                distribution.mode(action);
                f32::INFINITY
            }
            FirstAction::Uniform => distribution.sample_evenly(rng, action),
            FirstAction::Policy => {
                distribution.sample(rng, action);
                distribution.log_prob(action)
            }
        }
    }
}

/// A trunk state to branch from.
struct BranchPoint {
    row: u32,
    so_far: EpisodeProgress,
    observation: Vec<f32>,
    snapshot: Snapshot,
}

/// The states chosen so far in each environment.
pub(super) struct BranchPoints {
    plan: VinePlan,
    /// A state is chosen whenever this passes 1. A random start gives every state the same chance.
    credits: Vec<f64>,
    points: Vec<Vec<BranchPoint>>,
}

impl BranchPoints {
    pub fn new(plan: VinePlan, rngs: &mut [Rng]) -> Self {
        Self {
            plan,
            points: rngs.iter().map(|_| Vec::new()).collect(),
            credits: rngs.iter_mut().map(|rng| rng.random()).collect(),
        }
    }

    /// Takes snapshots of those active environments whose turn it is.
    pub fn choose_among(&mut self, stepper: &mut Stepper, rollouts: &[Rollout]) -> Result<()> {
        for row in 0..stepper.active.len() {
            let env = stepper.active[row];
            self.credits[env] += self.plan.fraction;
            if self.credits[env] >= 1.0 {
                self.credits[env] -= 1.0;
                let (observation, snapshot) = (stepper.observation(row).into(), stepper.envs.snapshot(env)?);
                self.points[env].push(BranchPoint {
                    row: rollouts[env].rows() as u32,
                    so_far: stepper.episodes_so_far[env],
                    observation,
                    snapshot,
                });
            }
        }
        Ok(())
    }

    /// Runs every branch, each in its point's own environment, and then puts the environments back.
    pub fn branch(
        &self,
        stepper: &mut Stepper,
        rngs: &mut [Rng],
        rollouts: &mut [Rollout],
        policy: &Policy,
        watch: &dyn Watch,
    ) -> Result<()> {
        let envs = 0..self.points.len();
        let trunk = envs.clone().map(|env| stepper.envs.snapshot(env)).collect::<Result<Vec<_>, _>>()?;
        let episodes_so_far = stepper.episodes_so_far.clone();
        let (mut throttled, mut seeds) = (ThrottledWatch::default(), vec![0; envs.len()]);
        for turn in 0..self.points.iter().map(Vec::len).max().unwrap_or(0) {
            for index in 0..self.plan.actions {
                for (env, point) in envs.clone().filter_map(|env| Some((env, self.points[env].get(turn)?))) {
                    if index == 0 {
                        rollouts[env].vines.states.push(point.row);
                    }
                    if index == 0 || !self.plan.common_random_numbers {
                        seeds[env] = rngs[env].random();
                    }
                    stepper.envs.restore(env, &point.snapshot, Some(env_seed(seeds[env])))?;
                    stepper.episodes_so_far[env] = point.so_far;
                    stepper.activate(env, &point.observation);
                }
                self.roll_out(stepper, (rngs, rollouts), policy, index, &seeds, |steps| {
                    throttled.count(steps, watch)
                })?;
            }
        }
        stepper.episodes_so_far = episodes_so_far;
        envs.zip(&trunk).try_for_each(|(env, snapshot)| Ok(stepper.envs.restore(env, snapshot, None)?))
    }

    /// Runs branch `index` in each active environment.
    fn roll_out(
        &self,
        stepper: &mut Stepper,
        (rngs, rollouts): (&mut [Rng], &mut [Rollout]),
        policy: &Policy,
        index: usize,
        seeds: &[u64],
        mut count: impl FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        let mut streams: Vec<Rng> = seeds.iter().map(|&seed| random::stream(seed)).collect();
        // The first action comes from outside the shared stream, or every branch would take the same one.
        stepper.choose(&mut Team::default(), policy, |_, env, distribution, action| {
            let log_proposal = self.plan.pick(index, distribution, &mut rngs[env], action);
            rollouts[env].vines.actions.extend_from_slice(action);
            rollouts[env].vines.branches.push(Branch { reward: 0.0, discount: 1.0, log_proposal });
        })?;
        for length in 1.. {
            stepper.step(policy)?;
            count(stepper.active.len())?;
            stepper.deactivate(|stepper, row| {
                let Vines { branches, finals, steps, .. } = &mut rollouts[stepper.active[row]].vines;
                let (outcome, last) = (stepper.outcomes[row], branches.len() - 1);
                let branch = &mut branches[last];
                branch.reward += branch.discount * outcome.reward;
                branch.discount *= if matches!(outcome.status, Status::Terminated | Status::LostLife) {
                    0.0
                } else {
                    self.plan.gamma
                };
                *steps += 1;
                let is_over = outcome.status != Status::Running
                    || length >= self.plan.length
                    || branch.discount < NEGLIGIBLE_DISCOUNT
                    || branch.log_proposal == f32::INFINITY;
                if is_over {
                    policy.encoder.store(stepper.observation(row), finals);
                }
                Ok(is_over)
            })?;
            if stepper.active.is_empty() {
                break;
            }
            stepper.choose(&mut Team::default(), policy, |_, env, distribution, action| {
                distribution.sample(&mut streams[env], action)
            })?;
        }
        Ok(())
    }
}
