//! Where environments come from.

use std::sync::Arc;

use surefoot_base::{Error, Result, cores, refuse, suggestion};
use surefoot_env::builtin::{self, Builtin, Factory};
use surefoot_env::{Env, Envs, Space};
use surefoot_mdp::FiniteMdp;
use surefoot_settings::{Algorithm, EnvName, EnvRecord, Overrides, Settings, is_none};

use crate::cluster::Cluster;
use crate::collect::{EnvShard, RolloutWorker, Transport};
use crate::parts::settings_of_init_policy;
use crate::policy::{Features, images};

/// A way to make environments. The Python package implements it for Gymnasium.
pub trait Source: Send + Sync {
    /// The name under which it can be made again.
    fn name(&self) -> Option<EnvName>;

    /// Settings that it suggests, such as the number of environments that it consists of.
    fn defaults(&self) -> Overrides {
        Overrides::new()
    }

    /// What a run folder should keep.
    fn record(&self) -> EnvRecord {
        EnvRecord { kwargs: self.name().unwrap_or_default().kwargs, ..EnvRecord::default() }
    }

    /// The source for one run, if what it makes depends on the `seed` or on the record of the run so far.
    fn for_run(&self, _seed: u64, _earlier: Option<&EnvRecord>) -> Result<Option<Environment>> {
        Ok(None)
    }

    /// How many different environments it makes. Evaluation asks for all of them, and weights them equally.
    fn variants(&self) -> usize {
        1
    }

    /// Whether its environments would behave in worker processes just as they do in this one.
    fn suits_workers(&self) -> Result<bool> {
        Ok(true)
    }

    /// The space of its observations.
    fn observation_space(&self) -> Result<Space>;

    /// Starts the workers with the training environments, in order, and settles `settings.workers`.
    fn workers(
        &self,
        settings: &mut Settings,
        features: Option<&Features>,
    ) -> Result<Vec<Box<dyn Transport>>>;

    /// Makes at most `count` environments for evaluation, with the given time limit in place of their own.
    fn evaluation_envs(&self, count: usize, max_episode_steps: Option<u64>) -> Result<Box<dyn Envs>>;

    /// The cluster at `address`, ready to run these environments.
    fn cluster(&self, _address: &str) -> Result<Box<dyn Cluster>> {
        refuse!("the setting ray needs the Python package")
    }

    /// Makes one environment that can [render](Envs::render), likewise.
    fn rendering_env(&self, max_episode_steps: Option<u64>) -> Result<Box<dyn Envs>> {
        self.evaluation_envs(1, max_episode_steps)
    }

    /// Its transition table, if it has one.
    fn finite_mdp(&self) -> Result<FiniteMdp>;

    /// Whether evaluation gets environments of its own, and not those that train.
    fn is_renewable(&self) -> bool {
        true
    }
}

/// Something to train on. It is cheap to clone.
#[derive(Clone)]
pub struct Environment(pub Arc<dyn Source>);

impl Environment {
    /// Your own environment. `make` is called once per copy.
    pub fn new<E: Env>(make: impl Fn() -> E + Send + Sync + 'static) -> Self {
        builtin::factory(make).into()
    }

    /// The built-in environment called `name`.
    pub fn builtin(name: &str) -> Result<Self> {
        Self::named(&EnvName { name: name.into(), kwargs: Overrides::new() })
    }

    /// A built-in environment with options, or the finite MDP in a `.toml` file.
    pub fn named(env: &EnvName) -> Result<Self> {
        let (name, kwargs) = (&env.name, &env.kwargs);
        let native = if let Some(builtin) = simulators().find(|builtin| builtin.name == name) {
            let factory =
                (builtin.open)(kwargs).map_err(|reason| Error::Invalid(format!("{name}: {reason}")))?;
            Native { factory, name: None, mdp: None }
        } else if let Some(builtin) = surefoot_mdp::builtin::find(name) {
            Native::of_mdp(builtin.open(kwargs)?)
        } else if !Self::is_native(name) {
            let hint = suggestion(name, Self::builtins().map(|(name, _)| name));
            refuse!("`{name}` is not built in (other Gymnasium environments need the Python package){hint}");
        } else if let Some(key) = kwargs.keys().next() {
            refuse!("an MDP file takes no options, such as `{key}`");
        } else {
            Native::of_mdp(FiniteMdp::load(name)?)
        };
        Ok(Self(Arc::new(Native { name: Some(env.clone()), ..native })))
    }

    /// Whether [`Environment::named`] is what `name` is meant for.
    pub fn is_native(name: &str) -> bool {
        name.ends_with(".toml") || Self::builtins().any(|(known, _)| known == name)
    }

    /// The name of every built-in environment, with a line about it.
    pub fn builtins() -> impl Iterator<Item = (&'static str, &'static str)> {
        let mdps = surefoot_mdp::builtin::ALL.iter().map(|builtin| (builtin.name, builtin.summary));
        simulators().map(|builtin| (builtin.name, builtin.summary)).chain(mdps)
    }

    /// This environment as the run with `seed` makes it: see [`Source::for_run`].
    pub fn for_run(&self, seed: u64, earlier: Option<&EnvRecord>) -> Result<Self> {
        Ok(self.0.for_run(seed, earlier)?.unwrap_or_else(|| self.clone()))
    }

    /// The settings of an algorithm here: `overrides`, then what the environment suggests, then the defaults.
    ///
    /// Unlike [`Settings::new`], it picks a convolutional network and its defaults if there are images.
    pub fn settings(&self, algorithm: Algorithm, overrides: &Overrides) -> Result<Settings> {
        let network = settings_of_init_policy(algorithm, overrides)?;
        let mut given: Overrides =
            self.0.defaults().into_iter().chain(network).chain(overrides.clone()).collect();
        let has_features = given.get("features").is_some_and(|features| !is_none(features));
        if !given.contains_key("policy")
            && !has_features
            && (given.contains_key("conv_layers") || images::has_pixels(&self.0.observation_space()?))
        {
            given.insert("policy".into(), "cnn".into());
        }
        Settings::resolve(algorithm, &given)
    }
}

fn simulators() -> impl Iterator<Item = &'static Builtin> {
    builtin::ALL.iter().chain(surefoot_planar::ALL)
}

impl From<Factory> for Environment {
    fn from(factory: Factory) -> Self {
        Self(Arc::new(Native { factory, name: None, mdp: None }))
    }
}

impl From<FiniteMdp> for Environment {
    fn from(mdp: FiniteMdp) -> Self {
        Self(Arc::new(Native::of_mdp(mdp)))
    }
}

/// Environments that run in this process, on any thread.
struct Native {
    factory: Factory,
    name: Option<EnvName>,
    mdp: Option<FiniteMdp>,
}

impl Native {
    fn of_mdp(mdp: FiniteMdp) -> Self {
        Self { factory: mdp.factory(), name: None, mdp: Some(mdp) }
    }
}

impl Source for Native {
    fn name(&self) -> Option<EnvName> {
        self.name.clone()
    }

    fn defaults(&self) -> Overrides {
        self.mdp.iter().map(|mdp| ("gamma".into(), mdp.gamma().into())).collect()
    }

    fn observation_space(&self) -> Result<Space> {
        Ok((self.factory)(1).spec().observation_space.clone())
    }

    fn finite_mdp(&self) -> Result<FiniteMdp> {
        self.mdp
            .clone()
            .ok_or_else(|| Error::Invalid("this environment is no finite MDP: try mdp/OffsetChain".into()))
    }

    fn workers(&self, settings: &mut Settings, _: Option<&Features>) -> Result<Vec<Box<dyn Transport>>> {
        settings.check_native()?;
        // Threads share memory, so processes would only add cost.
        settings.workers = Some(0);
        let worker =
            |shard: EnvShard| Ok(Box::new(RolloutWorker::new((self.factory)(shard.count), shard)?) as _);
        // A user's environment may wait on something. A built-in one only computes, and best in large batches.
        let is_builtin = self.name.is_some() || self.mdp.is_some();
        let most = if is_builtin && !settings.asynchronous { cores() } else { usize::MAX };
        EnvShard::split(settings, settings.threads.min(most)).into_iter().map(worker).collect()
    }

    fn evaluation_envs(&self, count: usize, _: Option<u64>) -> Result<Box<dyn Envs>> {
        Ok((self.factory)(count))
    }
}
