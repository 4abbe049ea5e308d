//! All the workers of a run, as one.

use std::ops::Range;

use surefoot_base::{Error, Result, Watch, refuse};
use surefoot_env::EnvSpec;
use surefoot_nn::{Team, ThreadPool};

use super::plan::RolloutPlan;
use super::rollout::Rollout;
use super::sweep::{Sweep, SweepEpisode};
use super::transport::{Request, Response, Task, Transport};
use super::worker::EnvState;
use crate::policy::Policy;

/// One worker and its last response. Aligned so that two threads never write to one cache line.
#[repr(align(128))]
pub(crate) struct WorkerHandle {
    transport: Box<dyn Transport>,
    envs: Range<usize>,
    response: Option<Result<Response>>,
}

impl WorkerHandle {
    /// Collects from this worker's environments alone.
    pub fn collect(
        &mut self,
        policy: &Policy,
        plan: RolloutPlan,
        rollout: &mut Rollout,
        watch: &dyn Watch,
    ) -> Result<()> {
        collect(std::slice::from_mut(self), &mut Team::default(), policy, plan, rollout, watch)
    }
}

fn collect(
    workers: &mut [WorkerHandle],
    team: &mut Team,
    policy: &Policy,
    plan: RolloutPlan,
    rollout: &mut Rollout,
    watch: &dyn Watch,
) -> Result<()> {
    ask(workers, team, &Request::new(Task::Collect(plan), Some(policy)), watch)?;
    rollout.clear();
    workers.iter_mut().for_each(|worker| worker.transport.append_rollout(rollout));
    Ok(())
}

/// Each worker's response to `request`. Several local workers get a thread each, and a single one the whole `team`.
fn ask(
    workers: &mut [WorkerHandle],
    team: &mut Team,
    request: &Request,
    watch: &dyn Watch,
) -> Result<Vec<Response>> {
    workers.iter_mut().try_for_each(|worker| worker.transport.send(request))?;
    if workers.len() == 1 || !workers[0].transport.is_local() {
        return workers.iter_mut().map(|worker| worker.transport.receive(team, request, watch)).collect();
    }
    team.for_each(workers, |_, worker| {
        worker.response = Some(worker.transport.receive(&mut Team::default(), request, watch))
    });
    workers.iter_mut().filter_map(|worker| worker.response.take()).collect()
}

pub(crate) struct Collector {
    pub workers: Vec<WorkerHandle>,
    pub spec: EnvSpec,
}

impl Collector {
    pub fn new(transports: Vec<Box<dyn Transport>>, n_envs: usize, watch: &dyn Watch) -> Result<Self> {
        let mut workers: Vec<_> = transports
            .into_iter()
            .map(|transport| WorkerHandle { transport, envs: 0..0, response: None })
            .collect();
        let responses = ask(&mut workers, &mut Team::default(), &Request::new(Task::Describe, None), watch)?;
        let (mut shared, mut total) = (None, 0);
        for (worker, response) in workers.iter_mut().zip(responses) {
            let Response::Description(spec, count) = response else {
                return Err(Error::damaged("a worker did not describe itself"));
            };
            if *shared.get_or_insert_with(|| spec.clone()) != spec {
                refuse!(
                    "environment {total} has another observation_space or action_space than environment 0"
                );
            }
            worker.envs = total..total + count;
            total += count;
        }
        match shared {
            Some(spec) if total == n_envs => Ok(Self { workers, spec }),
            _ => refuse!("n_envs is {n_envs}, but there are {total} environments"),
        }
    }

    pub fn collect(
        &mut self,
        pool: &mut ThreadPool,
        policy: &Policy,
        plan: RolloutPlan,
        rollout: &mut Rollout,
        watch: &dyn Watch,
    ) -> Result<()> {
        let team = &mut if self.workers.len() > pool.team().size() { pool.everyone() } else { pool.team() };
        collect(&mut self.workers, team, policy, plan, rollout, watch)
    }

    fn ask(
        &mut self,
        task: Task,
        policy: Option<&Policy>,
        watch: &dyn Watch,
    ) -> Result<impl Iterator<Item = Response> + use<>> {
        ask(&mut self.workers, &mut Team::default(), &Request::new(task, policy), watch).map(Vec::into_iter)
    }

    /// One episode from each environment, in order.
    pub fn sweep(&mut self, policy: &Policy, sweep: Sweep, watch: &dyn Watch) -> Result<Vec<SweepEpisode>> {
        let episodes =
            |response| if let Response::Swept(episodes) = response { episodes } else { Vec::new() };
        Ok(self.ask(Task::Sweep(sweep), Some(policy), watch)?.flat_map(episodes).collect())
    }

    /// Why snapshots cannot be trusted, if they cannot.
    pub fn check_snapshots(&mut self, policy: &Policy, watch: &dyn Watch) -> Result<Option<String>> {
        let fault = |response| if let Response::SnapshotFault(fault) = response { fault } else { None };
        Ok(self.ask(Task::CheckSnapshots, Some(policy), watch)?.find_map(fault))
    }

    pub fn state(&mut self, watch: &dyn Watch) -> Result<Vec<EnvState>> {
        let states = |response| if let Response::State(states) = response { states } else { Vec::new() };
        Ok(self.ask(Task::State, None, watch)?.flat_map(states).collect())
    }

    /// Makes the next collection start new episodes.
    pub fn abandon_episodes(&mut self, watch: &dyn Watch) -> Result<()> {
        self.ask(Task::AbandonEpisodes, None, watch).map(drop)
    }

    /// Returns to `states`, one per environment, however the environments were split when they were taken.
    pub fn restore(&mut self, states: &[EnvState], watch: &dyn Watch) -> Result<()> {
        self.workers.iter_mut().try_for_each(|worker| {
            let request = Request::new(Task::Restore(states[worker.envs.clone()].into()), None);
            ask(std::slice::from_mut(worker), &mut Team::default(), &request, watch).map(drop)
        })
    }
}
