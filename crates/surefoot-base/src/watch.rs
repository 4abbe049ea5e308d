//! How long work reports progress and learns that it should stop.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

/// Someone who is waiting for the work. Any thread may call it, thousands of times a second.
pub trait Watch: Sync {
    /// Whether to stop. The work then fails with [`Error::Interrupted`].
    fn interrupted(&self) -> bool;

    /// This many more environment steps have been taken.
    fn advance(&self, _steps: u64) {}

    /// Fails if the work should stop.
    fn check(&self) -> Result<()> {
        if self.interrupted() { Err(Error::Interrupted) } else { Ok(()) }
    }
}

/// Never interrupts.
impl Watch for () {
    fn interrupted(&self) -> bool {
        false
    }
}

/// Stop when the flag is set.
impl Watch for AtomicBool {
    fn interrupted(&self) -> bool {
        self.load(Ordering::Relaxed)
    }
}

/// Calls a [`Watch`] after every step of a slow environment, and seldom enough to be free for a fast one.
pub struct ThrottledWatch {
    stride: u32,
    calls: u32,
    steps: u64,
    last: Instant,
}

impl Default for ThrottledWatch {
    fn default() -> Self {
        Self { stride: 1, calls: 0, steps: 0, last: Instant::now() }
    }
}

impl ThrottledWatch {
    /// Adds `steps`, and fails if `watch` is due and says that the work should stop.
    #[inline]
    pub fn count(&mut self, steps: usize, watch: &dyn Watch) -> Result<()> {
        self.steps += steps as u64;
        self.calls += 1;
        if self.calls < self.stride {
            return Ok(());
        }
        let now = Instant::now();
        let stride =
            if now - self.last < Duration::from_micros(500) { (2 * self.stride).min(128) } else { 1 };
        watch.advance(self.steps);
        *self = Self { stride, calls: 0, steps: 0, last: now };
        watch.check()
    }
}
