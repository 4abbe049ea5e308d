//! The way from the collector to a worker, and the messages that go along it.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use surefoot_base::{Error, Result, Watch};
use surefoot_env::EnvSpec;
use surefoot_nn::Team;

use super::plan::RolloutPlan;
use super::rollout::Rollout;
use super::sweep::{Sweep, SweepEpisode};
use super::worker::{EnvState, RolloutWorker};
use crate::policy::Policy;

/// What a worker can be asked.
#[derive(Clone, Serialize, Deserialize)]
pub enum Task {
    Describe,
    Collect(RolloutPlan),
    Sweep(Sweep),
    CheckSnapshots,
    AbandonEpisodes,
    State,
    Restore(Vec<EnvState>),
}

#[derive(Serialize, Deserialize)]
pub enum Response {
    /// The spaces, and the number of environments.
    Description(EnvSpec, usize),
    Swept(Vec<SweepEpisode>),
    SnapshotFault(Option<String>),
    State(Vec<EnvState>),
    Done,
}

/// A task, with the policy if it needs one.
pub struct Request<'a> {
    pub task: Task,
    pub policy: Option<&'a Policy>,
    bytes: OnceLock<Vec<u8>>,
}

impl<'a> Request<'a> {
    pub fn new(task: Task, policy: Option<&'a Policy>) -> Self {
        Self { task, policy, bytes: OnceLock::new() }
    }

    /// The task and then the policy's file, encoded once for all workers.
    pub fn bytes(&self) -> &[u8] {
        self.bytes.get_or_init(|| {
            let task = postcard::to_stdvec(&self.task).expect("a task is plain data");
            [task, self.policy.map_or_default(Policy::to_bytes)].concat()
        })
    }
}

/// The way to one worker: a [`RolloutWorker`] itself, or a [`RemoteWorker`](super::RemoteWorker).
pub trait Transport: Send {
    /// Whether the worker runs on the thread that calls [`Transport::receive`].
    fn is_local(&self) -> bool;

    /// Lets a worker in another process begin.
    fn send(&mut self, request: &Request) -> Result<()>;

    /// Waits for the response to the `request` that was sent, or does its work on `team`.
    fn receive(&mut self, team: &mut Team, request: &Request, watch: &dyn Watch) -> Result<Response>;

    /// Adds what the worker has last collected to `rollout`, in the order of its environments.
    fn append_rollout(&mut self, rollout: &mut Rollout);
}

impl Transport for RolloutWorker {
    fn is_local(&self) -> bool {
        true
    }

    fn send(&mut self, _: &Request) -> Result<()> {
        Ok(())
    }

    fn receive(&mut self, team: &mut Team, request: &Request, watch: &dyn Watch) -> Result<Response> {
        let policy = || request.policy.ok_or_else(|| Error::damaged("the request has no policy"));
        Ok(match &request.task {
            Task::Describe => Response::Description(self.spec().clone(), self.rollouts.len()),
            Task::Collect(plan) => self.collect(team, policy()?, *plan, watch).map(|()| Response::Done)?,
            Task::Sweep(sweep) => Response::Swept(self.sweep(policy()?, sweep, watch)?),
            Task::CheckSnapshots => Response::SnapshotFault(self.check_snapshots(policy()?, watch)?),
            Task::AbandonEpisodes => {
                self.last_observations = None;
                Response::Done
            }
            Task::State => Response::State(self.state()?),
            Task::Restore(states) => self.restore(states).map(|()| Response::Done)?,
        })
    }

    fn append_rollout(&mut self, rollout: &mut Rollout) {
        self.rollouts.iter().for_each(|own| rollout.append(own));
    }
}
