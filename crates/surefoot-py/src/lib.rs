//! `surefoot._native`: glue between Python objects and the library. The typed API is in `python/surefoot`.

mod agent;
mod builtin;
mod cluster;
mod codec;
mod envs;
mod errors;
mod folder;
mod mdp;
mod networks;
mod policy;
mod report;
mod seeds;
mod shrink;
mod signals;
mod source;
mod stream;
mod user_code;
mod vector;
mod worker;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use pyo3::prelude::*;
    use surefoot::{EnvName, Environment, run};

    use crate::errors::from_python;
    use crate::signals::{Signals, detached};
    #[pymodule_export]
    use crate::{
        agent::{Agent, Batch, RunToResume},
        builtin::Builtin,
        errors::SurefootError,
        folder::{Lock, remove_runs},
        mdp::{Exact, Mdp},
        policy::{Policy, ValueFunction},
        report::{Report, compare},
        seeds::Seeds,
        shrink::Shrinker,
        source::Source,
        user_code::Code,
        worker::{RestartPolicy, RolloutWorker, die_with_parent},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const VECTOR_REWARD: &str = crate::envs::VECTOR_REWARD;

    /// The config, the checkpoint and the policy.
    #[pymodule_export]
    const RUN_FILES: (&str, &str, &str) = (run::CONFIG_FILE, run::CHECKPOINT_FILE, run::POLICY_FILE);

    /// Writes a file so that a crash leaves the old one or the new one.
    #[pyfunction]
    fn replace_file(py: Python, path: PathBuf, content: &[u8]) -> PyResult<()> {
        detached(py, |_| run::replace_file(&path, content))
    }

    /// The names of the built-in environments.
    #[pyfunction]
    fn builtin_names() -> Vec<&'static str> {
        Environment::builtins().map(|(name, _)| name).collect()
    }

    /// Whether `name` is a built-in environment or an MDP file.
    #[pyfunction]
    fn is_native(name: &str) -> bool {
        Environment::is_native(name)
    }

    /// Runs the command line. `make_source(name, kwargs)` gives a `Source`, and `tune(keywords)` text and data.
    #[pyfunction]
    fn run_command(
        py: Python,
        args: Vec<OsString>,
        make_source: Py<PyAny>,
        tune: Py<PyAny>,
        code: &Code,
    ) -> u8 {
        let environment = |env: &EnvName| {
            Python::attach(|py| {
                let source =
                    make_source.bind(py).call1((&env.name, pythonize::pythonize(py, &env.kwargs)?))?;
                Ok(source.cast::<Source>()?.get().0.clone())
            })
            .map_err(from_python)
        };
        let tune = |keywords: &_| {
            Python::attach(|py| {
                Ok(pythonize::depythonize(&tune.bind(py).call1((pythonize::pythonize(py, keywords)?,))?)?)
            })
            .map_err(from_python)
        };
        py.detach(|| {
            surefoot_cli::run(
                args,
                surefoot_cli::Host {
                    environment: &environment,
                    code: &code.0,
                    tune: Some(&tune),
                    watch: &Signals::new(),
                },
            )
        })
    }
}
