//! Whether the policy and the critic get half of the threads each, or all of them in turn. No result depends on it.

use surefoot_nn::{Model, Passes, Team};

/// Below this many multiplications, waking a thread costs more than it saves.
const SHARED_WORK: usize = 1 << 16;

#[derive(Clone, Copy)]
pub(super) enum Sharing {
    SideBySide,
    InTurn,
}

impl Sharing {
    /// For the two networks' gradients on minibatches of `batch_size` among so many `states`.
    pub fn for_gradients(
        policy: &dyn Model,
        critic: Option<&dyn Model>,
        batch_size: usize,
        states: usize,
    ) -> Self {
        let work = policy.granularity().row_work;
        let are_even = critic.is_some_and(|critic| {
            2 * work <= 3 * critic.granularity().row_work || Passes::is_serial(policy, batch_size)
        });
        let is_tiny = (1..SHARED_WORK).contains(&work.saturating_mul(states));
        if are_even && !is_tiny { Self::SideBySide } else { Self::InTurn }
    }

    /// For the policy's whole update and the critic's own epochs. A small minibatch keeps only one thread busy.
    pub fn for_critic_epochs(critic: &dyn Model, batch_size: usize) -> Self {
        if Passes::is_serial(critic, batch_size) { Self::SideBySide } else { Self::InTurn }
    }

    /// Does the work of the policy, which stays on the calling thread, and that of the critic.
    pub fn run<A, B: Send>(
        self,
        team: &mut Team,
        policy: impl FnOnce(&mut Team) -> A,
        critic: impl FnOnce(&mut Team) -> B + Send,
    ) -> (A, B) {
        match self {
            Self::SideBySide => team.join(policy, critic),
            Self::InTurn => (policy(team), critic(team)),
        }
    }
}
