//! Both ends of the line to a worker process. `_workers.py` carries the bytes.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use surefoot::collect::{Channel, Share};
use surefoot::env::{Envs, random};
use surefoot::{Features, Result, Watch};

use crate::envs::GymEnvs;
use crate::errors::{close, from_python, to_python};
use crate::source::Source;
use crate::user_code::read_features;

/// The parent's end.
pub struct WorkerChannel(pub Py<PyAny>);

impl Channel for WorkerChannel {
    fn send(&mut self, request: &[u8]) -> Result<()> {
        Python::attach(|py| self.0.call_method1(py, "submit", ("serve", PyBytes::new(py, request))).map(drop))
            .map_err(from_python)
    }

    fn receive(&mut self, watch: &dyn Watch) -> Result<(Vec<u8>, u64)> {
        loop {
            let poll = |py: Python| {
                let (steps, answer): (u64, Option<(Bound<PyBytes>, u64)>) =
                    self.0.bind(py).call_method0("poll")?.extract()?;
                Ok((steps, answer.map(|(bytes, restarts)| (bytes.as_bytes().to_vec(), restarts))))
            };
            let (steps, answer) = Python::attach(poll).map_err(from_python)?;
            if let Some(answer) = answer {
                return Ok(answer);
            }
            watch.advance(steps);
            watch.check()?;
        }
    }
}

impl Drop for WorkerChannel {
    fn drop(&mut self) {
        close(&self.0);
    }
}

/// The worker's end: the collection loop on a group of Python environments, or on a built-in `Source`.
#[pyclass(frozen, module = "surefoot._native")]
pub struct Runner {
    /// Boxed, since Python aligns an object to 16 bytes, and a runner is aligned to cache lines.
    runner: Mutex<Box<surefoot::collect::Runner>>,
    features: Option<Features>,
    cancelled: AtomicBool,
    pulse: Arc<AtomicU64>,
}

#[pymethods]
impl Runner {
    /// A replacement for a dead worker has a higher `generation`, so that it does not repeat what killed it.
    #[new]
    fn new(
        group: &Bound<PyAny>,
        share: &Bound<PyAny>,
        generation: u64,
        features: Option<Bound<PyAny>>,
    ) -> PyResult<Self> {
        let mut share: Share = pythonize::depythonize(share)?;
        let (envs, pulse): (Box<dyn Envs>, _) = match group.cast::<Source>() {
            Ok(builtin) => {
                (builtin.get().0.0.evaluation_envs(share.count, None).map_err(to_python)?, Arc::default())
            }
            Err(_) => GymEnvs::new(group).map(|envs| {
                let pulse = Arc::clone(&envs.pulse);
                (Box::new(envs) as _, pulse)
            })?,
        };
        if generation > 0 {
            share.seed = random::derive(!share.seed, generation);
        }
        let features = features.map(|function| read_features(&function)).transpose()?;
        let runner = surefoot::collect::Runner::new(envs, share).map_err(to_python)?;
        Ok(Self { runner: Box::new(runner).into(), features, cancelled: false.into(), pulse })
    }

    /// Keeps the GIL, which the environments need at every step and give up now and then by themselves.
    fn serve<'py>(&self, py: Python<'py>, request: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
        let mut runner = self.runner.lock().unwrap_or_else(PoisonError::into_inner);
        let answer = runner.serve(request, self.features.clone(), &self.cancelled).map_err(to_python)?;
        Ok(PyBytes::new(py, &answer))
    }

    fn set_cancelled(&self, cancelled: bool) {
        self.cancelled.store(cancelled, Ordering::Relaxed);
    }

    /// The steps and resets that have returned so far.
    fn pulse(&self) -> u64 {
        self.pulse.load(Ordering::Relaxed)
    }
}

/// Ends this process `grace` seconds after `parent` is gone, even if an environment hangs with the GIL.
#[pyfunction]
pub fn die_with_parent(parent: u32, grace: f64) {
    std::thread::spawn(move || {
        wait_for_parent(parent);
        std::thread::sleep(Duration::from_secs_f64(grace));
        std::process::exit(1);
    });
}

/// An orphan gets another parent.
#[cfg(unix)]
fn wait_for_parent(parent: u32) {
    while std::os::unix::process::parent_id() == parent {
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// A process's handle is signalled when it ends. If there is none to be had, it has ended already.
#[cfg(windows)]
#[allow(unsafe_code)]
fn wait_for_parent(parent: u32) {
    use windows_sys::Win32::System::Threading::{
        INFINITE, OpenProcess, PROCESS_SYNCHRONIZE, WaitForSingleObject,
    };

    // SAFETY: the arguments are plain numbers, and the handle stays open until this process ends.
    unsafe {
        let handle = OpenProcess(PROCESS_SYNCHRONIZE, 0, parent);
        if !handle.is_null() {
            WaitForSingleObject(handle, INFINITE);
        }
    }
}
