//! Environments that Python supplies, in this process or in workers.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::call::PyCallArgs;
use pyo3::prelude::*;
use pythonize::{depythonize, pythonize};
use surefoot::collect::{EnvShard, RolloutWorker, Transport, seconds_per_step};
use surefoot::env::{Envs, Space};
use surefoot::exact::FiniteMdp;
use surefoot::run::{CONFIG_FILE, Group};
use surefoot::settings::{Choice, ConfigFile, Overrides};
use surefoot::{Algorithm, EnvName, EnvRecord, Environment, Error, Features, Result, Settings, Source as _};

use crate::cluster::WithCluster;
use crate::envs::GymEnvs;
use crate::errors::{from_python, to_python};
use crate::mdp::Mdp;
use crate::signals::{Signals, detached};
use crate::user_code::python_function;
use crate::vector::VectorEnvs;
use crate::worker::transport;

/// Workers cost a start and two messages an iteration, which an iteration's stepping has to outweigh.
const WORTH_WORKERS_SECONDS: f64 = 0.004;

/// Something to train on.
#[pyclass(frozen, module = "surefoot._native")]
pub struct Source(pub Environment);

#[pymethods]
impl Source {
    #[classattr]
    const RAW_RETURN: &str = surefoot::RAW_RETURN;

    /// The options in the folder of a run or group, unless they belong to a name.
    #[staticmethod]
    fn recorded_options(py: Python<'_>, folder: PathBuf) -> PyResult<Bound<'_, PyAny>> {
        let config = detached(py, |_| match Group::open(&folder)? {
            Some(group) => Ok(group.config().clone()),
            None => ConfigFile::read(&folder.join(CONFIG_FILE)),
        })?;
        Ok(pythonize(py, &if config.env.is_none() { config.env_kwargs } else { Overrides::new() })?)
    }

    fn suits_workers(&self) -> PyResult<bool> {
        self.0.0.suits_workers().map_err(to_python)
    }

    /// A built-in environment.
    #[staticmethod]
    fn builtin(name: String, kwargs: &Bound<PyAny>) -> PyResult<Self> {
        Environment::named(&EnvName { name, kwargs: depythonize(kwargs)? }).map(Self).map_err(to_python)
    }

    fn finite_mdp(&self) -> PyResult<Mdp> {
        self.0.0.finite_mdp().map(Mdp).map_err(to_python)
    }

    /// The same, with `connect(address)` to give a cluster for it.
    fn with_cluster(&self, connect: Py<PyAny>) -> Self {
        Self(Environment(Arc::new(WithCluster { source: self.0.0.clone(), connect })))
    }

    /// The algorithm's name, its settings here, and its usual number of steps.
    fn resolve<'py>(
        &self,
        algorithm: &str,
        settings: &Bound<'py, PyAny>,
    ) -> PyResult<(&'static str, Bound<'py, PyAny>, u64)> {
        let (py, overrides) = (settings.py(), depythonize(settings)?);
        let settings = detached(py, |_| self.0.settings(Algorithm::find(algorithm)?, &overrides))?;
        Ok((settings.algorithm.name(), pythonize(py, &settings.to_overrides())?, settings.usual_steps()))
    }

    /// The text of a config file with only these `settings`.
    fn config_text(&self, algorithm: &str, steps: u64, settings: &Bound<PyAny>) -> PyResult<String> {
        let algorithm = Algorithm::find(algorithm).map_err(to_python)?;
        Ok(ConfigFile::new(algorithm, self.0.0.name(), Some(steps), depythonize(settings)?).to_text())
    }

    /// The checkup as data and as text.
    fn check<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, String)> {
        let checkup = detached(py, |watch| surefoot::check(&self.0, watch))?;
        Ok((pythonize(py, &checkup)?, checkup.to_string()))
    }

    /// The environments of a `_gym_source.GymSource`. `wrap` makes a source of another.
    #[staticmethod]
    fn python(gym_source: Bound<PyAny>, wrap: Py<PyAny>) -> PyResult<Self> {
        Ok(Self(Environment(Arc::new(PythonSource {
            name: depythonize(&gym_source.getattr("name")?)?,
            defaults: depythonize(&gym_source.getattr("defaults")?)?,
            renewable: gym_source.getattr("renewable")?.extract()?,
            gym_source: gym_source.unbind(),
            wrap,
        }))))
    }
}

struct PythonSource {
    gym_source: Py<PyAny>,
    wrap: Py<PyAny>,
    name: Option<EnvName>,
    defaults: Overrides,
    renewable: bool,
}

fn envs_of(group: PyResult<Bound<PyAny>>) -> Result<Box<dyn Envs>> {
    let wrap = |group: Bound<PyAny>| -> PyResult<Box<dyn Envs>> {
        Ok(if group.getattr("lockstep")?.is_truthy()? {
            Box::new(VectorEnvs::new(&group)?)
        } else {
            Box::new(GymEnvs::new(&group)?)
        })
    };
    group.and_then(wrap).map_err(from_python)
}

impl PythonSource {
    fn open(&self, method: &str, arguments: impl for<'py> PyCallArgs<'py>) -> Result<Box<dyn Envs>> {
        Python::attach(|py| envs_of(self.gym_source.bind(py).call_method1(method, arguments)))
    }

    /// A plain attribute of the gym_source. Reading it runs no Python code, so no signal can be lost in it.
    fn attribute<T>(&self, name: &str, read: impl FnOnce(Bound<PyAny>) -> Option<T>) -> Option<T> {
        Python::attach(|py| read(self.gym_source.bind(py).getattr(name).ok()?))
    }

    /// The number of workers that should be fastest, judging by a few steps of one environment.
    fn fastest_arrangement(&self, settings: &Settings) -> Result<usize> {
        let most = settings.threads.min(settings.n_envs);
        if settings.step_timeout.is_some() || settings.restart_crashed && self.renewable {
            return Ok(most);
        }
        if most == 1 || !self.suits_workers()? {
            return Ok(0);
        }
        let shard = EnvShard::split(settings, settings.n_envs)[0];
        match seconds_per_step(self.open("probe", ())?, shard, &Signals::new()) {
            Ok(seconds) if seconds * (settings.n_envs * settings.n_steps) as f64 >= WORTH_WORKERS_SECONDS => {
                // The steps may have shown that the environment changes what all copies see.
                Ok(if self.suits_workers()? { most } else { 0 })
            }
            Err(Error::Interrupted) => Err(Error::Interrupted),
            // Training will meet the same fault, and report it with its proper place.
            _ => Ok(0),
        }
    }

    /// `None` if workers were only a preference, and the environment cannot be made in one.
    fn remote(
        &self,
        settings: &Settings,
        workers: usize,
        features: Option<&Features>,
    ) -> Result<Option<Vec<Box<dyn Transport>>>> {
        let optional = settings.workers.is_none() && settings.step_timeout.is_none();
        let started = Python::attach(|py| {
            let arguments = (
                pythonize(py, &EnvShard::split(settings, workers))?,
                python_function(py, features),
                optional,
            );
            self.gym_source
                .bind(py)
                .call_method1("start_workers", arguments)?
                .extract::<Option<Vec<Py<PyAny>>>>()
        });

        Ok(started.map_err(from_python)?.map(|workers| workers.into_iter().map(transport).collect()))
    }
}

impl surefoot::Source for PythonSource {
    fn name(&self) -> Option<EnvName> {
        self.name.clone()
    }

    fn defaults(&self) -> Overrides {
        self.defaults.clone()
    }

    fn record(&self) -> EnvRecord {
        self.attribute("record", |record| depythonize(&record).ok()).unwrap_or_default()
    }

    fn for_run(&self, seed: u64, earlier: Option<&EnvRecord>) -> Result<Option<Environment>> {
        Python::attach(|py| {
            let run = self.gym_source.bind(py).call_method1("for_run", (seed, pythonize(py, &earlier)?))?;
            if run.is_none() {
                return Ok(None);
            }
            Ok(Some(self.wrap.bind(py).call1((run,))?.cast::<Source>()?.get().0.clone()))
        })
        .map_err(from_python)
    }

    fn variants(&self) -> usize {
        self.attribute("variants", |count| count.extract().ok()).unwrap_or(1)
    }

    fn suits_workers(&self) -> Result<bool> {
        Python::attach(|py| self.gym_source.call_method0(py, "suits_workers")?.extract(py))
            .map_err(from_python)
    }

    fn observation_space(&self) -> Result<Space> {
        Python::attach(|py| {
            Ok(depythonize(&self.gym_source.bind(py).call_method0("spec")?.get_item("observation_space")?)?)
        })
        .map_err(from_python)
    }

    fn finite_mdp(&self) -> Result<FiniteMdp> {
        Python::attach(|py| {
            Ok(self.gym_source.bind(py).call_method0("finite_mdp")?.cast::<Mdp>()?.get().0.clone())
        })
        .map_err(from_python)
    }

    fn is_renewable(&self) -> bool {
        self.renewable
    }

    fn workers(
        &self,
        settings: &mut Settings,
        features: Option<&Features>,
    ) -> Result<Vec<Box<dyn Transport>>> {
        Python::attach(|py| {
            self.gym_source.call_method1(py, "configure", (pythonize(py, &settings.to_overrides())?,))
        })
        .map_err(from_python)?;
        let workers = settings.workers.map_or_else(|| self.fastest_arrangement(settings), Ok)?;
        if workers > 0
            && let Some(transports) = self.remote(settings, workers, features)?
        {
            settings.workers = Some(transports.len());
            return Ok(transports);
        }
        settings.workers = Some(0);
        // Threads would only queue for the interpreter, but asynchronous learning needs several.
        let parts = if settings.asynchronous && self.renewable { settings.threads } else { 1 };
        EnvShard::split(settings, parts)
            .into_iter()
            .map(|shard| {
                Ok(Box::new(RolloutWorker::new(self.open("open", (shard.first, shard.count))?, shard)?) as _)
            })
            .collect()
    }

    fn rendering_env(&self, max_episode_steps: Option<u64>) -> Result<Box<dyn Envs>> {
        self.open("open_for_evaluation", (1, max_episode_steps, true))
    }

    fn evaluation_envs(&self, count: usize, max_episode_steps: Option<u64>) -> Result<Box<dyn Envs>> {
        self.open("open_for_evaluation", (count, max_episode_steps, false))
    }
}
