//! A runner, here or in another process, and the messages between the two.

use serde::{Deserialize, Serialize};
use surefoot_env::EnvSpec;
use surefoot_nn::Team;

use super::rollout::Rollout;
use super::runner::{EnvState, Plan, Runner};
use super::sweep::{Sweep, SweepEpisode};
use super::wire::Parcel;
use crate::error::{Error, Result};
use crate::policy::{Features, Policy};
use crate::user_code::UserCode;
use crate::watch::Watch;

/// A line to a process that passes each message to [`Runner::serve`] and sends the answer back.
pub trait Channel: Send {
    /// Sends a request, and cancels any earlier one whose answer has not been received.
    fn send(&mut self, request: &[u8]) -> Result<()>;

    /// Waits for the answer, and says how often the process had to be replaced to get it.
    fn receive(&mut self, watch: &dyn Watch) -> Result<(Vec<u8>, u64)>;
}

/// What a runner can be asked.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Task {
    Describe,
    Collect(Plan),
    Sweep(Sweep),
    CheckSnapshots,
    AbandonEpisodes,
    State,
    Restore(Vec<EnvState>),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Answer {
    Description(EnvSpec, usize),
    /// The rollout, unless it is in the runner's own tracks.
    Collected(Option<Box<Parcel>>),
    Swept(Vec<SweepEpisode>),
    SnapshotFault(Option<String>),
    State(Vec<EnvState>),
    Done,
}

impl Runner {
    fn perform(
        &mut self,
        team: &mut Team,
        task: &Task,
        policy: Option<&Policy>,
        watch: &dyn Watch,
    ) -> Result<Answer> {
        let policy = || policy.ok_or_else(|| Error::damaged("the request has no policy"));
        Ok(match task {
            Task::Describe => Answer::Description(self.spec().clone(), self.tracks.len()),
            Task::Collect(plan) => {
                self.collect(team, policy()?, *plan, watch).map(|()| Answer::Collected(None))?
            }
            Task::Sweep(sweep) => Answer::Swept(self.sweep(policy()?, sweep, watch)?),
            Task::CheckSnapshots => Answer::SnapshotFault(self.check_snapshots(policy()?, watch)?),
            Task::AbandonEpisodes => {
                self.resting = None;
                Answer::Done
            }
            Task::State => Answer::State(self.state()?),
            Task::Restore(states) => self.restore(states).map(|()| Answer::Done)?,
        })
    }

    /// Answers a request that came through a [`Channel`]. `features` is the user's function, if there is one.
    pub fn serve(
        &mut self,
        request: &[u8],
        features: Option<Features>,
        watch: &dyn Watch,
    ) -> Result<Vec<u8>> {
        let (task, policy): (Task, _) = postcard::take_from_bytes(request).map_err(Error::damaged)?;
        let policy = Some(policy).filter(|bytes| !bytes.is_empty());
        let code = UserCode { features, ..UserCode::default() };
        let policy =
            policy.map(|bytes| Policy::from_bytes_over(bytes, &code, self.received.take())).transpose()?;
        let mut answer = self.perform(&mut Team::default(), &task, policy.as_ref(), watch)?;
        if let Answer::Collected(parcel) = &mut answer {
            *parcel = policy.as_ref().map(|policy| Parcel::new(&mut self.tracks, policy).into());
        }
        self.received = policy.or(self.received.take());
        postcard::to_stdvec(&answer).map_err(Error::damaged)
    }
}

/// Something that collects from a share of the environments.
pub struct Collector(Place);

enum Place {
    Local(Box<Runner>),
    Remote { channel: Box<dyn Channel>, parcel: Option<Box<Parcel>>, restarts: u64 },
}

impl Collector {
    /// A runner in this process.
    pub fn local(runner: Runner) -> Self {
        Self(Place::Local(runner.into()))
    }

    /// A runner at the other end of `channel`.
    pub fn remote(channel: Box<dyn Channel>) -> Self {
        Self(Place::Remote { channel, parcel: None, restarts: 0 })
    }

    pub(super) fn is_remote(&self) -> bool {
        matches!(self.0, Place::Remote { .. })
    }

    /// Lets a remote runner begin on `task`; `policy` is the bytes of one.
    pub(super) fn start(&mut self, task: &Task, policy: Option<&[u8]>) -> Result<()> {
        let Place::Remote { channel, .. } = &mut self.0 else { return Ok(()) };
        // The policy follows as it is: serde would take it a byte at a time.
        channel
            .send(&[&postcard::to_stdvec(task).map_err(Error::damaged)?, policy.unwrap_or_default()].concat())
    }

    /// Performs `task`, or waits for the remote runner that has started it.
    pub(super) fn finish(
        &mut self,
        team: &mut Team,
        task: &Task,
        policy: Option<&Policy>,
        watch: &dyn Watch,
    ) -> Result<Answer> {
        match &mut self.0 {
            Place::Local(runner) => runner.perform(team, task, policy, watch),
            Place::Remote { channel, parcel, restarts } => {
                let (bytes, replaced) = channel.receive(watch)?;
                *restarts += replaced;
                let mut answer = postcard::from_bytes(&bytes).map_err(Error::damaged)?;
                if let Answer::Collected(collected) = &mut answer {
                    *parcel = collected.take();
                }
                Ok(answer)
            }
        }
    }

    /// Adds what the last collection gave to `rollout`, in the order of the environments.
    pub(super) fn deliver(&mut self, rollout: &mut Rollout) {
        match &mut self.0 {
            Place::Local(runner) => runner.tracks.iter().for_each(|track| rollout.append(track)),
            Place::Remote { parcel, restarts, .. } => {
                parcel.take().inspect(|parcel| parcel.append_to(rollout));
                rollout.restarts += std::mem::take(restarts);
            }
        }
    }
}
