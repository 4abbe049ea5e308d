//! Ray as the library's [`Cluster`]. `_ray` talks to it.

use std::path::Path;
use std::sync::Arc;

use pyo3::prelude::*;
use pythonize::pythonize;
use surefoot::collect::{EnvShard, Transport};
use surefoot::env::{Envs, Space};
use surefoot::exact::FiniteMdp;
use surefoot::settings::Overrides;
use surefoot::{
    Cluster, EnvName, EnvRecord, Environment, Features, Receiver, Result, Settings, Source, Watch,
};

use crate::errors::{close, from_python};
use crate::user_code::python_function;
use crate::worker::transport;

/// Any source, and the function that connects it to a cluster.
pub struct WithCluster {
    pub source: Arc<dyn Source>,
    pub connect: Py<PyAny>,
}

impl Source for WithCluster {
    fn cluster(&self, address: &str) -> Result<Box<dyn Cluster>> {
        let connect = |py: Python| {
            let cluster = self.connect.bind(py).call1((address,))?;
            let (cores, is_native) =
                (cluster.getattr("cores")?.extract()?, cluster.getattr("is_native")?.extract()?);
            Ok(Ray { cores, is_native, cluster: cluster.unbind() })
        };
        Ok(Box::new(Python::attach(connect).map_err(from_python)?))
    }

    fn name(&self) -> Option<EnvName> {
        self.source.name()
    }

    fn defaults(&self) -> Overrides {
        self.source.defaults()
    }

    fn record(&self) -> EnvRecord {
        self.source.record()
    }

    fn for_run(&self, seed: u64, earlier: Option<&EnvRecord>) -> Result<Option<Environment>> {
        self.source.for_run(seed, earlier)
    }

    fn variants(&self) -> usize {
        self.source.variants()
    }

    fn suits_workers(&self) -> Result<bool> {
        self.source.suits_workers()
    }

    fn observation_space(&self) -> Result<Space> {
        self.source.observation_space()
    }

    fn workers(
        &self,
        settings: &mut Settings,
        features: Option<&Features>,
    ) -> Result<Vec<Box<dyn Transport>>> {
        self.source.workers(settings, features)
    }

    fn evaluation_envs(&self, count: usize, max_episode_steps: Option<u64>) -> Result<Box<dyn Envs>> {
        self.source.evaluation_envs(count, max_episode_steps)
    }

    fn rendering_env(&self, max_episode_steps: Option<u64>) -> Result<Box<dyn Envs>> {
        self.source.rendering_env(max_episode_steps)
    }

    fn finite_mdp(&self) -> Result<FiniteMdp> {
        self.source.finite_mdp()
    }

    fn is_renewable(&self) -> bool {
        self.source.is_renewable()
    }
}

/// A `_ray.cluster.Cluster`.
struct Ray {
    cluster: Py<PyAny>,
    cores: usize,
    is_native: bool,
}

impl Cluster for Ray {
    fn cores(&self) -> usize {
        self.cores
    }

    fn workers(
        &self,
        settings: &mut Settings,
        features: Option<&Features>,
    ) -> Result<Vec<Box<dyn Transport>>> {
        if self.is_native {
            settings.check_native()?;
        }
        let shards =
            EnvShard::split(settings, settings.workers.filter(|&workers| workers > 0).unwrap_or(self.cores));
        settings.workers = Some(shards.len());
        let actors: Vec<Py<PyAny>> = Python::attach(|py| {
            let arguments = (
                pythonize(py, &settings.to_overrides())?,
                pythonize(py, &shards)?,
                python_function(py, features),
            );
            self.cluster.bind(py).call_method1("start_actors", arguments)?.extract()
        })
        .map_err(from_python)?;
        Ok(actors.into_iter().map(transport).collect())
    }

    fn finish_run(
        &self,
        folder: &Path,
        steps: Option<u64>,
        receive: Receiver,
        watch: &dyn Watch,
    ) -> Result<()> {
        let job = Python::attach(|py| self.cluster.call_method1(py, "start_run", (folder, steps)))
            .map_err(from_python)?;
        let mut wait = || loop {
            let (steps, is_done, files): (_, _, Option<_>) =
                Python::attach(|py| job.bind(py).call_method0("poll")?.extract()).map_err(from_python)?;
            files.map_or(Ok(()), |files| receive(&files, is_done))?;
            watch.advance(steps);
            if is_done {
                return Ok(());
            }
            watch.check()?;
        };
        let outcome = wait();
        close(&job);
        outcome
    }
}
