//! A runner, here or in another process, and the messages between the two.

use serde::{Deserialize, Serialize};
use surefoot_env::EnvSpec;

use super::rollout::Rollout;
use super::runner::{EnvState, Plan, Runner};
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
    SnapshotFault(Option<String>),
    State(Vec<EnvState>),
    Done,
}

impl Runner {
    fn perform(&mut self, task: &Task, policy: Option<&Policy>, watch: &dyn Watch) -> Result<Answer> {
        let policy = || policy.ok_or_else(|| Error::damaged("the request has no policy"));
        Ok(match task {
            Task::Describe => Answer::Description(self.spec().clone(), self.tracks.len()),
            Task::Collect(plan) => self.collect(policy()?, *plan, watch).map(|()| Answer::Collected(None))?,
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
        let (task, policy): (Task, Option<&[u8]>) = postcard::from_bytes(request).map_err(Error::damaged)?;
        let code = UserCode { features, ..UserCode::default() };
        let policy = policy.map(|bytes| Policy::from_bytes(bytes, &code)).transpose()?;
        let mut answer = self.perform(&task, policy.as_ref(), watch)?;
        if let Answer::Collected(parcel) = &mut answer {
            *parcel = policy.map(|policy| Parcel::new(&mut self.tracks, &policy).into());
        }
        postcard::to_stdvec(&answer).map_err(Error::damaged)
    }
}

/// Something that collects from a share of the environments.
pub struct Collector(Place);

enum Place {
    Local(Box<Runner>),
    Remote { channel: Box<dyn Channel>, rollout: Box<Rollout>, restarts: u64 },
}

impl Collector {
    /// A runner in this process.
    pub fn local(runner: Runner) -> Self {
        Self(Place::Local(runner.into()))
    }

    /// A runner at the other end of `channel`.
    pub fn remote(channel: Box<dyn Channel>) -> Self {
        Self(Place::Remote { channel, rollout: Box::default(), restarts: 0 })
    }

    pub(super) fn is_remote(&self) -> bool {
        matches!(self.0, Place::Remote { .. })
    }

    /// Lets a remote runner begin on `task`; `policy` is the bytes of one.
    pub(super) fn start(&mut self, task: &Task, policy: Option<&[u8]>) -> Result<()> {
        let Place::Remote { channel, .. } = &mut self.0 else { return Ok(()) };
        channel.send(&postcard::to_stdvec(&(task, policy)).map_err(Error::damaged)?)
    }

    /// Performs `task`, or waits for the remote runner that has started it.
    pub(super) fn finish(
        &mut self,
        task: &Task,
        policy: Option<&Policy>,
        watch: &dyn Watch,
    ) -> Result<Answer> {
        match &mut self.0 {
            Place::Local(runner) => runner.perform(task, policy, watch),
            Place::Remote { channel, rollout, restarts } => {
                let (bytes, replaced) = channel.receive(watch)?;
                *restarts += replaced;
                let mut answer = postcard::from_bytes(&bytes).map_err(Error::damaged)?;
                if let Answer::Collected(parcel) = &mut answer {
                    parcel.take().into_iter().for_each(|parcel| parcel.unpack(rollout));
                    rollout.restarts += std::mem::take(restarts);
                }
                Ok(answer)
            }
        }
    }

    /// What the last collection gave, in the order of the environments.
    pub(super) fn tracks(&self) -> &[Rollout] {
        match &self.0 {
            Place::Local(runner) => &runner.tracks,
            Place::Remote { rollout, .. } => std::slice::from_ref(rollout),
        }
    }
}
