//! Letting Python's signal handlers run while Rust works.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, ThreadId};
use std::time::Instant;

use pyo3::prelude::*;
use surefoot::Watch;

use crate::errors::{interruption, to_python};

const POLL_MILLISECONDS: u64 = 50;

/// Stops the work when a signal handler raises.
pub struct Signals {
    /// Only the thread that came from Python can run handlers.
    caller: ThreadId,
    start: Instant,
    next_poll: AtomicU64,
    raised: AtomicBool,
}

impl Signals {
    pub fn new() -> Self {
        Self {
            caller: thread::current().id(),
            start: Instant::now(),
            next_poll: POLL_MILLISECONDS.into(),
            raised: false.into(),
        }
    }
}

impl Watch for Signals {
    fn interrupted(&self) -> bool {
        let now = self.start.elapsed().as_millis() as u64;
        if now >= self.next_poll.load(Ordering::Relaxed) && thread::current().id() == self.caller {
            self.next_poll.store(now + POLL_MILLISECONDS, Ordering::Relaxed);
            if let Err(error) = Python::attach(|py| py.check_signals()) {
                interruption(error);
                self.raised.store(true, Ordering::Relaxed);
            }
        }
        self.raised.load(Ordering::Relaxed)
    }
}

/// Runs `work` without the GIL, and lets signals interrupt it.
pub fn detached<T: Send>(
    py: Python,
    work: impl FnOnce(&dyn Watch) -> surefoot::Result<T> + Send,
) -> PyResult<T> {
    py.detach(|| work(&Signals::new())).map_err(to_python)
}
