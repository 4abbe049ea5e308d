//! The agent, driven one record at a time so that Python can use it in between.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, TryLockError};

use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pythonize::{depythonize, pythonize};
use surefoot::run::Progress;
use surefoot::settings::{Choice, SETTINGS};
use surefoot::{Algorithm, Error, Resumable, Watch};

use crate::codec::Role;
use crate::envs::Spaces;
use crate::errors::to_python;
use crate::policy::{Policy, ValueFunction};
use crate::signals::detached;
use crate::source::Source;
use crate::user_code::Code;

struct Open {
    agent: surefoot::Agent,
    progress: Option<Progress>,
}

#[pyclass(frozen, module = "surefoot._native")]
pub struct Agent {
    /// Boxed, since Python aligns an object to 16 bytes, and parts of an agent are aligned to cache lines.
    open: Mutex<Option<Box<Open>>>,
    /// Follows the agent's policy, and stays usable while the agent is busy or after it is closed.
    #[pyo3(get)]
    policy: Py<Policy>,
}

fn unavailable(why: &str) -> PyErr {
    to_python(Error::Env(format!("the agent {why}").into()))
}

impl Agent {
    fn wrap(py: Python, agent: surefoot::Agent) -> PyResult<Self> {
        let policy = Py::new(py, Policy::new(py, agent.policy().clone())?)?;
        Ok(Self { open: Mutex::new(Some(Box::new(Open { agent, progress: None }))), policy })
    }

    fn with_slot<T>(&self, work: impl FnOnce(&mut Option<Box<Open>>) -> PyResult<T>) -> PyResult<T> {
        match self.open.try_lock() {
            Ok(mut slot) => work(&mut slot),
            Err(TryLockError::WouldBlock) => Err(unavailable("is in the middle of an iteration")),
            Err(TryLockError::Poisoned(_)) => Err(unavailable("has failed beyond repair")),
        }
    }

    fn with<T>(&self, work: impl FnOnce(&mut Open) -> PyResult<T>) -> PyResult<T> {
        self.with_slot(|slot| work(slot.as_mut().ok_or_else(|| unavailable("is closed"))?))
    }

    /// Runs `work` without the GIL, and then lets the acting policy catch up.
    fn change<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&mut Open, &dyn Watch) -> surefoot::Result<T> + Send,
    ) -> PyResult<T> {
        self.with(|open| {
            let result = detached(py, |watch| work(open, watch));
            self.policy.get().predictor(py).follow(open.agent.policy());
            result
        })
    }
}

#[pymethods]
impl Agent {
    #[new]
    fn new(algorithm: &str, source: &Bound<Source>, settings: &Bound<PyAny>, code: &Code) -> PyResult<Self> {
        let (py, env, overrides) = (source.py(), &source.get().0, depythonize(settings)?);
        let code = code.0.clone();
        let build = |watch: &dyn Watch| {
            surefoot::Agent::with_code(
                env.clone(),
                env.settings(Algorithm::find(algorithm)?, &overrides)?,
                code,
                watch,
            )
        };
        Self::wrap(py, detached(py, build)?)
    }

    /// The algorithm and its settings.
    fn status<'py>(&self, py: Python<'py>) -> PyResult<(&'static str, Bound<'py, PyAny>)> {
        self.with(|Open { agent, .. }| {
            Ok((agent.settings().algorithm.name(), pythonize(py, &agent.settings().to_overrides())?))
        })
    }

    fn records_from<'py>(&self, py: Python<'py>, start: usize) -> PyResult<Bound<'py, PyAny>> {
        self.with(|open| Ok(pythonize(py, open.agent.history().get(start..).unwrap_or_default())?))
    }

    fn episodes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.with(|open| Ok(pythonize(py, open.agent.episodes())?))
    }

    fn report(&self) -> PyResult<crate::report::Report> {
        self.with(|open| Ok(crate::report::Report(open.agent.report())))
    }

    fn take_notices(&self) -> PyResult<Vec<String>> {
        self.with(|open| Ok(open.agent.take_notices()))
    }

    fn best_policy(&self, py: Python) -> PyResult<Option<Policy>> {
        self.with(|open| open.agent.best_policy().map(|policy| Policy::new(py, policy.clone())).transpose())
    }

    fn value_function(&self) -> PyResult<Option<ValueFunction>> {
        self.with(|open| {
            Ok(open
                .agent
                .value_function()
                .map(|function| ValueFunction(function.into(), Arc::clone(&self.policy.get().spaces))))
        })
    }

    /// `bar` is `None` for no progress bar, and else whether `sys.stderr` is the terminal.
    fn begin(&self, py: Python, total_steps: u64, bar: Option<bool>) -> PyResult<()> {
        self.change(py, |Open { agent, progress }, _| {
            agent.begin(total_steps)?;
            *progress = bar.map(|is_terminal| {
                Progress::new(crate::stream::draw_target(is_terminal), agent.steps(), total_steps)
            });
            Ok(())
        })
    }

    /// Trains up to the next record, and says whether there was one.
    fn advance(&self, py: Python) -> PyResult<bool> {
        self.change(py, |Open { agent, progress }, watch| match progress {
            Some(progress) => {
                Ok(agent.advance(&progress.beside(watch))?.inspect(|record| progress.show(record)).is_some())
            }
            None => Ok(agent.advance(watch)?.is_some()),
        })
    }

    fn budget(&self) -> PyResult<Option<u64>> {
        self.with(|open| Ok(open.agent.budget()))
    }

    fn finish(&self, py: Python) -> PyResult<()> {
        self.change(py, |open, _| {
            open.progress = None;
            open.agent.finish()
        })
    }

    fn collect(&self, py: Python) -> PyResult<Batch> {
        let batch = self.change(py, |open, watch| open.agent.collect(watch))?;
        Ok(Batch(batch, Arc::clone(&self.policy.get().spaces)))
    }

    fn update(&self, py: Python, batch: &Batch, advantages: PyReadonlyArray1<f32>) -> PyResult<()> {
        let mut batch = batch.0.clone();
        batch.set_advantages(advantages.as_slice()?).map_err(to_python)?;
        self.change(py, |open, watch| open.agent.update(&batch, watch).map(drop))
    }

    fn set_parameters(&self, py: Python, values: PyReadonlyArray1<f32>) -> PyResult<()> {
        let values = values.to_vec()?;
        self.change(py, |open, _| open.agent.set_parameters(&values))
    }

    fn set(&self, settings: &Bound<PyAny>) -> PyResult<()> {
        let changes = depythonize(settings)?;
        self.change(settings.py(), |open, _| open.agent.set(&changes))
    }

    #[staticmethod]
    fn setting_names() -> Vec<&'static str> {
        SETTINGS.iter().map(|setting| setting.name).collect()
    }

    fn abandon_episodes(&self, py: Python) -> PyResult<()> {
        self.change(py, |open, watch| open.agent.abandon_episodes(watch))
    }

    /// Calls `change`, which acts on the environments of `gym_source`, and takes on the task that it leaves.
    fn change_envs(&self, py: Python, change: Py<PyAny>, gym_source: &Bound<PyAny>) -> PyResult<Py<PyAny>> {
        let result = self.change(py, |open, watch| {
            open.agent.change_envs(watch, || Python::attach(|py| change.call0(py)))
        });
        let task = gym_source.getattr("record")?.get_item("task")?.extract()?;
        self.with(|open| {
            open.agent.set_task(task);
            Ok(())
        })?;
        result?
    }

    /// Saves what is unsaved, and ends the threads, the workers and the environments.
    fn close(&self, py: Python) -> PyResult<()> {
        self.with_slot(|slot| {
            slot.take().map_or(Ok(()), |mut open| detached(py, move |_| open.agent.finish()))
        })
    }
}

/// A run folder that has been claimed for resuming.
#[pyclass(frozen, module = "surefoot._native")]
pub struct RunToResume(Mutex<Option<Resumable>>);

impl RunToResume {
    fn with<T>(&self, work: impl FnOnce(&mut Option<Resumable>) -> Option<T>) -> PyResult<T> {
        work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
            .ok_or_else(|| unavailable("has been resumed already"))
    }
}

#[pymethods]
impl RunToResume {
    #[new]
    fn new(folder: PathBuf) -> PyResult<Self> {
        Ok(Self(Mutex::new(Some(Resumable::open(folder).map_err(to_python)?))))
    }

    /// The environment to use, given the `name` that the user passed, if any.
    fn env<'py>(&self, py: Python<'py>, name: Option<String>) -> PyResult<(String, Bound<'py, PyAny>)> {
        let env = self.with(|run| run.as_ref().map(|run| run.env_name(name)))?.map_err(to_python)?;
        Ok((env.name, pythonize(py, &env.kwargs)?))
    }

    fn resume(&self, source: &Bound<Source>, code: &Code) -> PyResult<Agent> {
        let (run, env, code) = (self.with(Option::take)?, source.get().0.clone(), code.0.clone());
        Agent::wrap(source.py(), detached(source.py(), |watch| run.resume(env, code, watch))?)
    }

    fn confine(&self) -> PyResult<()> {
        self.with(|run| run.as_mut().map(Resumable::confine))
    }

    fn close(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

#[pyclass(frozen, module = "surefoot._native")]
pub struct Batch(surefoot::Batch, Arc<Spaces>);

#[pymethods]
impl Batch {
    /// The fields of `surefoot.Batch`.
    fn arrays<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (Self(batch, spaces), arrays) = (self, PyDict::new(py));
        let rewards = batch.rewards();
        let axes =
            &[rewards.len(), batch.actions_per_state()][..if batch.actions_per_state() > 1 { 2 } else { 1 }];
        let (observations, origin) = batch.relative_observations();
        arrays.set_item(
            "observations",
            spaces.observations.write(py, &observations, &axes[..1], Role::Relative(origin))?,
        )?;
        arrays.set_item("actions", spaces.actions.write(py, &batch.actions(), axes, Role::Sample)?)?;
        arrays.set_item("log_probs", PyArray1::from_vec(py, batch.log_probs()).reshape(axes)?)?;
        arrays.set_item("advantages", PyArray1::from_vec(py, batch.advantages()).reshape(axes)?)?;
        arrays.set_item("values", PyArray1::from_vec(py, batch.values()))?;
        arrays.set_item("returns", PyArray1::from_vec(py, batch.returns()))?;
        arrays.set_item("terminated", PyArray1::from_vec(py, batch.terminated()))?;
        arrays.set_item("truncated", PyArray1::from_vec(py, batch.truncated()))?;
        arrays.set_item(
            "env_indices",
            PyArray1::from_iter(py, batch.env_indices().into_iter().map(u64::cast_signed)),
        )?;
        arrays.set_item(
            "episode_steps",
            PyArray1::from_iter(py, batch.episode_steps().into_iter().map(u64::cast_signed)),
        )?;
        arrays.set_item("rewards", PyArray1::from_vec(py, rewards))?;
        Ok(arrays)
    }
}
