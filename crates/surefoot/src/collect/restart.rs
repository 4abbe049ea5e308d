//! When a crashed environment, worker process or Ray actor is replaced, and when the run gives up.

/// Counts failures in a row. One that keeps coming back is a fault, which no restart can cure.
#[derive(Clone, Copy, Debug)]
pub struct RestartPolicy {
    limit: u64,
    restarts: u64,
}

impl RestartPolicy {
    /// For an environment that cannot be made or reset, and for a worker that is lost before it answers.
    pub fn new(is_enabled: bool) -> Self {
        Self { limit: if is_enabled { 10 } else { 0 }, restarts: 0 }
    }

    /// For an environment that crashes before its first good step. That costs little, and may be common in a sound one.
    pub(super) fn for_first_steps() -> Self {
        Self { limit: 100, restarts: 0 }
    }

    /// Counts a failure, and says whether to restart. After giving up, it counts from zero again.
    pub fn allows_another(&mut self) -> bool {
        self.restarts = if self.restarts < self.limit { self.restarts + 1 } else { 0 };
        self.restarts > 0
    }

    /// Counts a success, and gives the restarts that it took.
    #[inline]
    pub fn take_count(&mut self) -> u64 {
        std::mem::take(&mut self.restarts)
    }
}

#[test]
fn only_failures_in_a_row_count() {
    assert!(!RestartPolicy::new(false).allows_another());
    let mut policy = RestartPolicy::new(true);
    assert!((0..10).all(|_| policy.allows_another()));
    assert_eq!(policy.take_count(), 10);
    assert_eq!((0..30).position(|_| !policy.allows_another()), Some(10));
}
