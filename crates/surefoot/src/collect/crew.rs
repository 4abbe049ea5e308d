//! All the collectors of a run, working as one.

use std::ops::Range;

use surefoot_env::EnvSpec;
use surefoot_nn::{Team, ThreadPool};

use super::collector::{Answer, Collector, Task};
use super::rollout::Rollout;
use super::runner::{EnvState, Plan};
use super::sweep::{Sweep, SweepEpisode};
use crate::error::{Error, Result, refuse};
use crate::policy::Policy;
use crate::watch::Watch;

/// A collector and its last answer. Aligned so that two threads never write to one cache line.
#[repr(align(128))]
pub(crate) struct Member {
    collector: Collector,
    envs: Range<usize>,
    answer: Option<Result<Answer>>,
}

impl Member {
    /// Collects from this member's environments alone.
    pub fn collect(
        &mut self,
        policy: &Policy,
        plan: Plan,
        rollout: &mut Rollout,
        watch: &dyn Watch,
    ) -> Result<()> {
        collect(std::slice::from_mut(self), &mut Team::default(), policy, plan, rollout, watch)
    }
}

fn perform(
    members: &mut [Member],
    team: &mut Team,
    task: &Task,
    policy: Option<&Policy>,
    watch: &dyn Watch,
) -> Result<Vec<Answer>> {
    if members[0].collector.is_remote() {
        let bytes = policy.map(Policy::to_bytes);
        members.iter_mut().try_for_each(|member| member.collector.start(task, bytes.as_deref()))?;
        return members.iter_mut().map(|member| member.collector.finish(team, task, policy, watch)).collect();
    }
    if let [only] = members {
        return Ok(vec![only.collector.finish(team, task, policy, watch)?]);
    }
    team.for_each(members, |_, member| {
        member.answer = Some(member.collector.finish(&mut Team::default(), task, policy, watch))
    });
    members.iter_mut().filter_map(|member| member.answer.take()).collect()
}

fn collect(
    members: &mut [Member],
    team: &mut Team,
    policy: &Policy,
    plan: Plan,
    rollout: &mut Rollout,
    watch: &dyn Watch,
) -> Result<()> {
    perform(members, team, &Task::Collect(plan), Some(policy), watch)?;
    rollout.clear();
    members.iter_mut().for_each(|member| member.collector.deliver(rollout));
    Ok(())
}

pub(crate) struct Crew {
    pub members: Vec<Member>,
    pub spec: EnvSpec,
}

impl Crew {
    pub fn new(collectors: Vec<Collector>, n_envs: usize, watch: &dyn Watch) -> Result<Self> {
        let mut members: Vec<_> =
            collectors.into_iter().map(|collector| Member { collector, envs: 0..0, answer: None }).collect();
        let answers = perform(&mut members, &mut Team::default(), &Task::Describe, None, watch)?;
        let (mut shared, mut total) = (None, 0);
        for (member, answer) in members.iter_mut().zip(answers) {
            let Answer::Description(spec, count) = answer else {
                return Err(Error::damaged("a worker did not describe itself"));
            };
            if *shared.get_or_insert_with(|| spec.clone()) != spec {
                refuse!(
                    "environment {total} has another observation_space or action_space than environment 0"
                );
            }
            member.envs = total..total + count;
            total += count;
        }
        match shared {
            Some(spec) if total == n_envs => Ok(Self { members, spec }),
            _ => refuse!("n_envs is {n_envs}, but there are {total} environments"),
        }
    }

    pub fn collect(
        &mut self,
        pool: &mut ThreadPool,
        policy: &Policy,
        plan: Plan,
        rollout: &mut Rollout,
        watch: &dyn Watch,
    ) -> Result<()> {
        let team = &mut if self.members.len() > pool.team().size() { pool.everyone() } else { pool.team() };
        collect(&mut self.members, team, policy, plan, rollout, watch)
    }

    /// One episode from each environment, in order.
    pub fn sweep(&mut self, policy: &Policy, sweep: Sweep, watch: &dyn Watch) -> Result<Vec<SweepEpisode>> {
        let answers =
            perform(&mut self.members, &mut Team::default(), &Task::Sweep(sweep), Some(policy), watch)?;
        Ok(answers
            .into_iter()
            .flat_map(|answer| if let Answer::Swept(episodes) = answer { episodes } else { Vec::new() })
            .collect())
    }

    /// Why snapshots cannot be trusted, if they cannot.
    pub fn check_snapshots(&mut self, policy: &Policy, watch: &dyn Watch) -> Result<Option<String>> {
        let answers =
            perform(&mut self.members, &mut Team::default(), &Task::CheckSnapshots, Some(policy), watch)?;
        Ok(answers
            .into_iter()
            .find_map(|answer| if let Answer::SnapshotFault(fault) = answer { fault } else { None }))
    }

    pub fn state(&mut self, watch: &dyn Watch) -> Result<Vec<EnvState>> {
        let answers = perform(&mut self.members, &mut Team::default(), &Task::State, None, watch)?;
        Ok(answers
            .into_iter()
            .flat_map(|answer| if let Answer::State(states) = answer { states } else { Vec::new() })
            .collect())
    }

    /// Makes the next collection start new episodes.
    pub fn abandon_episodes(&mut self, watch: &dyn Watch) -> Result<()> {
        perform(&mut self.members, &mut Team::default(), &Task::AbandonEpisodes, None, watch).map(drop)
    }

    /// Returns to `states`, one per environment, however the environments were split when they were taken.
    pub fn restore(&mut self, states: &[EnvState], watch: &dyn Watch) -> Result<()> {
        self.members.iter_mut().try_for_each(|member| {
            let task = Task::Restore(states[member.envs.clone()].into());
            perform(std::slice::from_mut(member), &mut Team::default(), &task, None, watch).map(drop)
        })
    }
}
