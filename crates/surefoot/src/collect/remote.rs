//! A worker in another process or in a Ray actor: both ends of the way to it.

use surefoot_base::{Error, Result, Watch};
use surefoot_nn::Team;

use super::packed_rollout::PackedRollout;
use super::rollout::Rollout;
use super::transport::{Request, Response, Task, Transport};
use super::worker::RolloutWorker;
use crate::policy::{Features, Policy, PolicyCode};

/// Carries each request to a [`WorkerHost`], and its response back.
pub trait Channel: Send {
    /// Sends a request, and cancels any earlier one whose response has not been received.
    fn send(&mut self, request: &[u8]) -> Result<()>;

    /// Waits for the response, and says how often the worker had to be replaced to get it.
    fn receive(&mut self, watch: &dyn Watch) -> Result<(Vec<u8>, u64)>;
}

/// The collector's end.
pub struct RemoteWorker {
    channel: Box<dyn Channel>,
    collected: Option<PackedRollout>,
    restarts: u64,
}

impl RemoteWorker {
    /// The worker at the other end of `channel`.
    pub fn new(channel: Box<dyn Channel>) -> Self {
        Self { channel, collected: None, restarts: 0 }
    }
}

impl Transport for RemoteWorker {
    fn is_local(&self) -> bool {
        false
    }

    fn send(&mut self, request: &Request) -> Result<()> {
        self.channel.send(request.bytes())
    }

    fn receive(&mut self, _: &mut Team, _: &Request, watch: &dyn Watch) -> Result<Response> {
        let (bytes, restarts) = self.channel.receive(watch)?;
        let (response, collected) = postcard::from_bytes(&bytes).map_err(Error::damaged)?;
        (self.collected, self.restarts) = (collected, self.restarts + restarts);
        Ok(response)
    }

    fn append_rollout(&mut self, rollout: &mut Rollout) {
        self.collected.take().inspect(|collected| collected.append_to(rollout));
        rollout.restarts += std::mem::take(&mut self.restarts);
    }
}

/// The worker's end.
pub struct WorkerHost {
    worker: RolloutWorker,
    features: Option<Features>,
    /// The last policy that came, whose memory the next one reuses.
    policy: Option<Policy>,
}

impl WorkerHost {
    /// `features` is the user's function, if the policy has one.
    pub fn new(worker: RolloutWorker, features: Option<Features>) -> Self {
        Self { worker, features, policy: None }
    }

    /// The response to a `request` that came through a [`Channel`].
    pub fn serve(&mut self, request: &[u8], watch: &dyn Watch) -> Result<Vec<u8>> {
        let (task, policy) = postcard::take_from_bytes(request).map_err(Error::damaged)?;
        if !policy.is_empty() {
            let code = PolicyCode { features: self.features.as_ref(), networks: None };
            self.policy = Some(Policy::decode(policy, code, self.policy.take())?);
        }
        let request = Request::new(task, self.policy.as_ref());
        let response = self.worker.receive(&mut Team::default(), &request, watch)?;
        let policy = request.policy.filter(|_| matches!(request.task, Task::Collect(_)));
        let collected = policy.map(|policy| PackedRollout::new(&mut self.worker.rollouts, policy));
        postcard::to_stdvec(&(response, collected)).map_err(Error::damaged)
    }
}
