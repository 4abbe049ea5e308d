//! Training a group of seeds.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::prelude::*;
use pythonize::{depythonize, pythonize};
use surefoot::run::{GroupRun, Progress, new_folder};
use surefoot::settings::Choice;
use surefoot::{Algorithm, EnvName, Watch};

use crate::errors::to_python;
use crate::report::Report;
use crate::signals::detached;
use crate::source::Source;
use crate::stream::draw_target;
use crate::user_code::Code;

#[pyclass(frozen, module = "surefoot._native")]
pub struct Seeds(surefoot::run::Group, AtomicBool);

type Failure = (u64, PyErr);

/// Stops the work when a signal comes, or another thread asks for it.
struct Either<'a>(&'a dyn Watch, &'a AtomicBool);

impl Watch for Either<'_> {
    fn interrupted(&self) -> bool {
        self.0.interrupted() || self.1.interrupted()
    }
}

#[pymethods]
impl Seeds {
    #[new]
    fn new(
        algorithm: &str,
        source: &Bound<Source>,
        settings: &Bound<PyAny>,
        seeds: Vec<u64>,
        steps: Option<u64>,
    ) -> PyResult<Self> {
        let (env, overrides) = (&source.get().0, depythonize(settings)?);
        detached(source.py(), |_| {
            let settings = env.settings(Algorithm::find(algorithm)?, &overrides)?;
            let name = env.0.name().map_or("own".into(), |env| env.name);
            let out =
                settings.out.clone().map_or_else(|| new_folder(settings.algorithm.name(), &name), Ok)?;
            surefoot::run::Group::create(
                &out,
                env,
                &settings,
                &seeds,
                steps.unwrap_or(settings.usual_steps()),
            )
            .map(|group| Self(group, false.into()))
        })
    }

    #[staticmethod]
    fn open(folder: PathBuf) -> PyResult<Option<Self>> {
        Ok(surefoot::run::Group::open(&folder).map_err(to_python)?.map(|group| Self(group, false.into())))
    }

    /// The environment to use, given the `name` that the user passed, if any.
    fn env<'py>(&self, py: Python<'py>, name: Option<String>) -> PyResult<(String, Bound<'py, PyAny>)> {
        let env = EnvName::choose(name, self.0.config().env_name()).map_err(to_python)?;
        Ok((env.name, pythonize(py, &env.kwargs)?))
    }

    /// Interrupts a run without a bar.
    fn cancel(&self) {
        self.1.store(true, Ordering::Relaxed);
    }

    /// The report, each failed seed with its error, the report's folder and the notices. `bar` is as for an agent.
    fn run(
        &self,
        source: &Bound<Source>,
        code: &Code,
        steps: Option<u64>,
        bar: Option<bool>,
    ) -> PyResult<(Report, Vec<Failure>, PathBuf, Vec<String>)> {
        let env = &source.get().0;
        let GroupRun { report, failures, path, notices } = detached(source.py(), |watch| match bar {
            Some(is_terminal) => {
                let progress = Progress::of_group(draw_target(is_terminal), self.0.total_steps(steps));
                self.0.run(env, &code.0, steps, &progress.beside(watch))
            }
            None => self.0.run(env, &code.0, steps, &Either(watch, &self.1)),
        })?;
        Ok((
            Report(report),
            failures.into_iter().map(|(seed, error)| (seed, to_python(error))).collect(),
            path,
            notices,
        ))
    }
}
