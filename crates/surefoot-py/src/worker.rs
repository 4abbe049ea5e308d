//! Both ends of the way to a worker process. `_remote_worker.py` carries the bytes.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use surefoot::collect::{Channel, EnvShard, RemoteWorker, Transport, WorkerHost};
use surefoot::env::{Envs, random};
use surefoot::{Result, Watch};

use crate::envs::GymEnvs;
use crate::errors::{close, from_python, to_python};
use crate::source::Source;
use crate::user_code::read_features;

/// The way to a `_remote_worker.RemoteWorker`.
pub fn transport(worker: Py<PyAny>) -> Box<dyn Transport> {
    Box::new(RemoteWorker::new(Box::new(WorkerChannel(worker))))
}

/// The parent's end.
struct WorkerChannel(Py<PyAny>);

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
pub struct RolloutWorker {
    /// Boxed, since Python aligns an object to 16 bytes, and a worker is aligned to cache lines.
    host: Mutex<Box<WorkerHost>>,
    cancelled: AtomicBool,
    heartbeat: Arc<AtomicU64>,
}

#[pymethods]
impl RolloutWorker {
    /// A replacement for a dead worker has a higher `generation`, so that it does not repeat what killed it.
    #[new]
    fn new(
        group: &Bound<PyAny>,
        shard: &Bound<PyAny>,
        generation: u64,
        features: Option<Bound<PyAny>>,
    ) -> PyResult<Self> {
        let mut shard: EnvShard = pythonize::depythonize(shard)?;
        let (envs, heartbeat): (Box<dyn Envs>, _) = match group.cast::<Source>() {
            Ok(builtin) => {
                (builtin.get().0.0.evaluation_envs(shard.count, None).map_err(to_python)?, Arc::default())
            }
            Err(_) => GymEnvs::new(group).map(|envs| {
                let heartbeat = Arc::clone(&envs.heartbeat);
                (Box::new(envs) as _, heartbeat)
            })?,
        };
        if generation > 0 {
            shard.seed = random::derive(!shard.seed, generation);
        }
        let features = features.map(|function| read_features(&function)).transpose()?;
        let worker = surefoot::collect::RolloutWorker::new(envs, shard).map_err(to_python)?;
        Ok(Self {
            host: Box::new(WorkerHost::new(worker, features)).into(),
            cancelled: false.into(),
            heartbeat,
        })
    }

    /// Keeps the GIL, which the environments need at every step and give up now and then by themselves.
    fn serve<'py>(&self, py: Python<'py>, request: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
        let mut host = self.host.lock().unwrap_or_else(PoisonError::into_inner);
        let answer = host.serve(request, &self.cancelled).map_err(to_python)?;
        Ok(PyBytes::new(py, &answer))
    }

    fn set_cancelled(&self, cancelled: bool) {
        self.cancelled.store(cancelled, Ordering::Relaxed);
    }

    /// The steps and resets that have returned so far.
    fn heartbeat(&self) -> u64 {
        self.heartbeat.load(Ordering::Relaxed)
    }
}

/// When to replace what has crashed.
#[pyclass(module = "surefoot._native")]
pub struct RestartPolicy(surefoot::collect::RestartPolicy);

#[pymethods]
impl RestartPolicy {
    #[new]
    fn new(is_enabled: bool) -> Self {
        Self(surefoot::collect::RestartPolicy::new(is_enabled))
    }

    fn allows_another(&mut self) -> bool {
        self.0.allows_another()
    }

    fn take_count(&mut self) -> u64 {
        self.0.take_count()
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
