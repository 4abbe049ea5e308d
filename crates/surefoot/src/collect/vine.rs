//! Vine sampling: from snapshots of some trunk states, try several actions and roll each out.

use serde::{Deserialize, Serialize};
use surefoot_env::random::{self, RngExt};
use surefoot_env::{Rng, Snapshot, Status};
use surefoot_nn::Team;

use super::rollout::{Branch, Rollout, Vines};
use super::runner::Runner;
use super::stage::{Stage, Tally};
use crate::error::{Result, refuse};
use crate::policy::{Distribution, Family, Policy};
use crate::settings::{Proposal, Settings, VineEstimator};
use crate::streams::env_seed;
use crate::watch::{Pacer, Watch};

/// A branch without a critic runs to the end of its episode, or until further rewards weigh less than this.
const NEGLIGIBLE_DISCOUNT: f64 = 1e-9;
const MAX_LENGTH: usize = 1_000_000;

/// How a branch gets its first action.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Opening {
    /// Branch k takes action k.
    Each,
    Policy,
    Uniform,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct VinePlan {
    pub fraction: f64,
    /// Branches per state.
    pub actions: usize,
    opening: Opening,
    length: usize,
    gamma: f64,
    common_random_numbers: bool,
}

impl VinePlan {
    pub fn new(settings: &Settings, family: &Family) -> Result<Self> {
        let (opening, actions) =
            match (settings.vine_estimator, family.single_choice(), settings.vine_proposal) {
                (VineEstimator::AllActions, None, _) => {
                    refuse!("the all_actions estimator needs a Discrete action space")
                }
                (VineEstimator::AllActions, Some(count), _) => (Opening::Each, count),
                (VineEstimator::Auto, Some(count), _) if count <= settings.vine_actions => {
                    (Opening::Each, count)
                }
                (_, _, Proposal::Uniform) if family.gaussians() > 0 => {
                    refuse!("a uniform proposal cannot cover a Gaussian policy: use vine_proposal=\"policy\"")
                }
                (_, _, Proposal::Uniform) => (Opening::Uniform, settings.vine_actions),
                (_, _, Proposal::Policy) => (Opening::Policy, settings.vine_actions),
            };
        let Settings { gamma, common_random_numbers, vine_fraction: fraction, .. } = *settings;
        let length = if settings.bootstraps() { settings.vine_length } else { MAX_LENGTH };
        Ok(Self { fraction, actions, opening, length, gamma, common_random_numbers })
    }

    pub fn is_self_normalized(&self) -> bool {
        self.opening != Opening::Each
    }

    /// Picks the first action of branch `index`, and returns its log-probability under the proposal.
    fn open(&self, index: usize, distribution: Distribution, rng: &mut Rng, action: &mut [f32]) -> f32 {
        match self.opening {
            Opening::Each if distribution.allows(index) => {
                action[0] = index as f32;
                0.0
            }
            // A forbidden action must not reach the environment. Its stand-in gets no weight.
            Opening::Each => {
                distribution.mode(action);
                f32::INFINITY
            }
            Opening::Uniform => distribution.sample_evenly(rng, action),
            Opening::Policy => {
                distribution.sample(rng, action);
                distribution.log_prob(action)
            }
        }
    }
}

/// A trunk state to branch from.
struct Root {
    row: u32,
    tally: Tally,
    observation: Vec<f32>,
    snapshot: Snapshot,
}

/// The states chosen so far in each environment.
pub(super) struct Roots {
    plan: VinePlan,
    /// A state is chosen whenever this passes 1. A random start gives every state the same chance.
    credits: Vec<f64>,
    roots: Vec<Vec<Root>>,
}

impl Roots {
    pub fn new(plan: VinePlan, rngs: &mut [Rng]) -> Self {
        Self {
            plan,
            roots: rngs.iter().map(|_| Vec::new()).collect(),
            credits: rngs.iter_mut().map(|rng| rng.random()).collect(),
        }
    }

    /// Takes snapshots of those active environments whose turn it is.
    pub fn plant(&mut self, stage: &mut Stage, tracks: &[Rollout]) -> Result<()> {
        for row in 0..stage.active.len() {
            let env = stage.active[row];
            self.credits[env] += self.plan.fraction;
            if self.credits[env] >= 1.0 {
                self.credits[env] -= 1.0;
                let (observation, snapshot) = (stage.observation(row).into(), stage.envs.snapshot(env)?);
                self.roots[env].push(Root {
                    row: tracks[env].rows() as u32,
                    tally: stage.tallies[env],
                    observation,
                    snapshot,
                });
            }
        }
        Ok(())
    }

    /// Runs every branch, each in its root's own environment, and then puts the environments back.
    pub fn branch(&self, runner: &mut Runner, policy: &Policy, watch: &dyn Watch) -> Result<()> {
        let envs = 0..self.roots.len();
        let trunk = envs.clone().map(|env| runner.stage.envs.snapshot(env)).collect::<Result<Vec<_>, _>>()?;
        let tallies = runner.stage.tallies.clone();
        let (mut pacer, mut seeds) = (Pacer::new(), vec![0; envs.len()]);
        for turn in 0..self.roots.iter().map(Vec::len).max().unwrap_or(0) {
            for index in 0..self.plan.actions {
                for (env, root) in envs.clone().filter_map(|env| Some((env, self.roots[env].get(turn)?))) {
                    if index == 0 {
                        runner.tracks[env].vines.states.push(root.row);
                    }
                    if index == 0 || !self.plan.common_random_numbers {
                        seeds[env] = runner.rngs[env].random();
                    }
                    runner.stage.envs.restore(env, &root.snapshot, Some(env_seed(seeds[env])))?;
                    runner.stage.tallies[env] = root.tally;
                    runner.stage.activate(env, &root.observation);
                }
                self.roll_out(runner, policy, index, &seeds, |steps| pacer.count(steps, watch))?;
            }
        }
        runner.stage.tallies = tallies;
        envs.zip(&trunk).try_for_each(|(env, snapshot)| Ok(runner.stage.envs.restore(env, snapshot, None)?))
    }

    /// Runs branch `index` in each active environment.
    fn roll_out(
        &self,
        Runner { stage, rngs, tracks, .. }: &mut Runner,
        policy: &Policy,
        index: usize,
        seeds: &[u64],
        mut count: impl FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        let mut streams: Vec<Rng> = seeds.iter().map(|&seed| random::stream(seed)).collect();
        // The first action comes from outside the shared stream, or every branch would take the same one.
        stage.choose(&mut Team::default(), policy, |_, env, distribution, action| {
            let log_proposal = self.plan.open(index, distribution, &mut rngs[env], action);
            tracks[env].vines.actions.extend_from_slice(action);
            tracks[env].vines.branches.push(Branch { reward: 0.0, discount: 1.0, log_proposal });
        })?;
        for length in 1.. {
            stage.step(policy)?;
            count(stage.active.len())?;
            stage.retire(|stage, row| {
                let Vines { branches, finals, steps, .. } = &mut tracks[stage.active[row]].vines;
                let (outcome, last) = (stage.outcomes[row], branches.len() - 1);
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
                    policy.encoder.store(stage.observation(row), finals);
                }
                Ok(is_over)
            })?;
            if stage.active.is_empty() {
                break;
            }
            stage.choose(&mut Team::default(), policy, |_, env, distribution, action| {
                distribution.sample(&mut streams[env], action)
            })?;
        }
        Ok(())
    }
}
