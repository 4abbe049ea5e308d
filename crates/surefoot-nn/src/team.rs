//! Fork and join for jobs of a few microseconds.
//!
//! A minibatch of a small network takes about as long as waking a sleeping thread. So here the calling thread
//! works too, helpers spin briefly before they park, and a job goes to the same helper every time, which
//! keeps its weights in that core's cache. A job that its helper has not started is taken back, so a busy
//! or missing core costs little.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicPtr, AtomicU8, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

/// How long a waiting thread keeps its core, and how long it then goes on polling while offering it to others.
const SPIN: Duration = Duration::from_micros(20);
const POLL: Duration = Duration::from_micros(500);

const IDLE: u8 = 0;
const OFFERED: u8 = 1;
const RUNNING: u8 = 2;
const CLOSED: u8 = 3;

type Job<'a> = &'a mut (dyn FnMut() + Send);

/// One helper's inbox, on a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct Mailbox {
    state: AtomicU8,
    /// Points at a [`Job`] on the stack of the thread that offered it.
    job: AtomicPtr<()>,
    helper: OnceLock<Thread>,
}

impl Mailbox {
    fn serve(&self) {
        loop {
            wait_until(|| self.state.load(Ordering::Relaxed) != IDLE, thread::park);
            match self.state.compare_exchange(OFFERED, RUNNING, Ordering::Acquire, Ordering::Relaxed) {
                Ok(_) => {
                    // SAFETY: `join` keeps the job alive and leaves it alone until the state is idle again.
                    unsafe { (*self.job.load(Ordering::Relaxed).cast::<Job>())() };
                    self.state.store(IDLE, Ordering::Release);
                }
                Err(CLOSED) => return,
                Err(_) => {}
            }
        }
    }

    fn post(&self, state: u8) {
        self.state.store(state, Ordering::Release);
        if let Some(helper) = self.helper.get() {
            helper.unpark();
        }
    }
}

fn wait_until(ready: impl Fn() -> bool, sleep: impl Fn()) {
    let start = Instant::now();
    while !ready() {
        match start.elapsed() {
            waited if waited < SPIN => std::hint::spin_loop(),
            waited if waited < POLL => thread::yield_now(),
            _ => sleep(),
        }
    }
}

/// Owns the helper threads, and ends them when dropped.
pub struct ThreadPool {
    mailboxes: Arc<[Mailbox]>,
    helpers: Vec<JoinHandle<()>>,
    /// The helpers that have a core.
    computing: usize,
    process: u32,
}

impl ThreadPool {
    /// A pool of `threads` threads, the caller's included.
    pub fn new(threads: usize) -> Self {
        let mailboxes: Arc<[Mailbox]> = (1..threads).map(|_| Mailbox::default()).collect();
        // If the system refuses a thread, the jobs meant for it are simply taken back.
        let helpers = (0..mailboxes.len()).filter_map(|index| {
            let shared = Arc::clone(&mailboxes);
            let helper =
                thread::Builder::new().name("surefoot".into()).spawn(move || shared[index].serve()).ok()?;
            mailboxes[index].helper.get_or_init(|| helper.thread().clone());
            Some(helper)
        });
        Self {
            helpers: helpers.collect(),
            computing: mailboxes.len(),
            mailboxes,
            process: std::process::id(),
        }
    }

    /// Lets [`ThreadPool::team`] have no more threads than `cores`. More would only get in each other's way.
    pub fn on_cores(mut self, cores: usize) -> Self {
        self.computing = self.computing.min(cores.saturating_sub(1));
        self
    }

    /// The threads for work that keeps each of them busy.
    pub fn team(&mut self) -> Team<'_> {
        Team { helpers: &self.mailboxes[..self.computing] }
    }

    /// All the threads, for work that may wait.
    pub fn everyone(&mut self) -> Team<'_> {
        Team { helpers: &self.mailboxes }
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        if self.process != std::process::id() {
            // A fork has the pool but not its threads.
            return std::mem::forget(std::mem::take(&mut self.helpers));
        }
        self.mailboxes.iter().for_each(|mailbox| mailbox.post(CLOSED));
        for helper in self.helpers.drain(..) {
            // Jobs catch their own panics, so there is no error to report.
            let _ = helper.join();
        }
    }
}

/// The current thread and the helpers that it alone may give work to. The default has no helpers.
#[derive(Default)]
pub struct Team<'a> {
    helpers: &'a [Mailbox],
}

impl Team<'_> {
    /// The number of threads.
    pub fn size(&self) -> usize {
        self.helpers.len() + 1
    }

    /// The same threads, borrowed for a shorter time.
    pub fn reborrow(&mut self) -> Team<'_> {
        Team { helpers: self.helpers }
    }

    /// Runs both closures, each with half of the team.
    pub fn join<A, B: Send>(
        &mut self,
        a: impl FnOnce(&mut Team) -> A,
        b: impl FnOnce(&mut Team) -> B + Send,
    ) -> (A, B) {
        let (near, far) = self.helpers.split_at(self.helpers.len() / 2);
        let Some((mailbox, far)) = far.split_first() else { return (a(self), b(self)) };
        let (mut b, mut b_result) = (Some(b), None);
        let mut run_b = || {
            b_result = b.take().map(|b| catch_unwind(AssertUnwindSafe(|| b(&mut Team { helpers: far }))));
        };
        let mut job: Job = &mut run_b;
        let job = &raw mut job;
        mailbox.job.store(job.cast(), Ordering::Relaxed);
        mailbox.post(OFFERED);
        // Nothing may unwind past this frame while the helper can reach the job.
        let a_result = catch_unwind(AssertUnwindSafe(|| a(&mut Team { helpers: near })));
        if mailbox.state.compare_exchange(OFFERED, IDLE, Ordering::Acquire, Ordering::Relaxed).is_ok() {
            // SAFETY: the offer is withdrawn, so the helper never saw the job.
            unsafe { (*job)() };
        } else {
            wait_until(|| mailbox.state.load(Ordering::Acquire) == IDLE, || thread::sleep(SPIN));
        }
        match (a_result, b_result.expect("one thread or the other ran the job")) {
            (Ok(a), Ok(b)) => (a, b),
            (Err(panic), _) | (_, Err(panic)) => resume_unwind(panic),
        }
    }

    /// Calls `work` on each item with its index. Each thread takes a run of neighbours.
    pub fn for_each<T: Send>(&mut self, items: &mut [T], work: impl Fn(usize, &mut T) + Sync) {
        self.split(items, 1, |start, run| {
            run.iter_mut().enumerate().for_each(|(index, item)| work(start + index, item));
        });
    }

    /// Gives each thread one run of `items`, cut at multiples of `grain`, with the index where it starts.
    pub fn split<T: Send>(&mut self, items: &mut [T], grain: usize, work: impl Fn(usize, &mut [T]) + Sync) {
        self.split_with(&mut vec![(); self.size()], items, grain, |(), start, run| work(start, run));
    }

    /// The same with at most one thread for each of the `scratches`, which go to the runs in order.
    pub fn split_with<S: Send, T: Send>(
        &mut self,
        scratches: &mut [S],
        items: &mut [T],
        grain: usize,
        work: impl Fn(&mut S, usize, &mut [T]) + Sync,
    ) {
        let helpers = &self.helpers[..scratches.len().clamp(1, self.size()) - 1];
        Team { helpers }.split_from(0, scratches, items, grain, &work);
    }

    fn split_from<S: Send, T: Send>(
        &mut self,
        start: usize,
        scratches: &mut [S],
        items: &mut [T],
        grain: usize,
        work: &(impl Fn(&mut S, usize, &mut [T]) + Sync),
    ) {
        if self.size() == 1 || items.len() <= grain {
            return work(&mut scratches[0], start, items);
        }
        let (grains, near_threads) = (items.len().div_ceil(grain), self.size().div_ceil(2));
        let near = (grains * near_threads).div_ceil(self.size()).min(grains - 1) * grain;
        let ((left, right), (own, others)) = (items.split_at_mut(near), scratches.split_at_mut(near_threads));
        self.join(
            |team| team.split_from(start, own, left, grain, work),
            |team| team.split_from(start + near, others, right, grain, work),
        );
    }
}
