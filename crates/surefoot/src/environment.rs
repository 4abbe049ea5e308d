//! Where environments come from.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use surefoot_env::builtin::{self, Builtin, Factory};
use surefoot_env::{Env, Envs};

use crate::collect::{Collector, Runner, Share};
use crate::error::{Error, Result, refuse, suggestion};
use crate::policy::Features;
use crate::settings::{Overrides, Settings};

/// An environment as users ask for it: a name and keyword arguments.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EnvName {
    /// Such as `CartPole-v1`.
    pub name: String,
    /// The environment's own options.
    pub kwargs: Overrides,
}

impl EnvName {
    /// The environment that the user has `named`, or else the one that a file `recorded`.
    ///
    /// Recorded options carry over to the same name. A recorded name that would run code is refused.
    pub fn choose(named: Option<String>, recorded: Option<Self>) -> Result<Self> {
        if let Some(name) = named {
            return Ok(recorded
                .filter(|env| env.name == name)
                .unwrap_or(Self { name, kwargs: Overrides::new() }));
        }
        match recorded {
            Some(env) if !env.name.contains(':') => Ok(env),
            Some(env) => refuse!(
                "`{}` imports a module, which a file may not ask for: pass the environment again (--env, or env= in Python)",
                env.name
            ),
            None => refuse!(
                "the environment was your own code, which files never hold: pass the environment again (--env, or env= in Python)"
            ),
        }
    }
}

/// A way to make environments. The Python package implements it for Gymnasium.
pub trait Source: Send + Sync {
    /// The name under which it can be made again.
    fn name(&self) -> Option<EnvName>;

    /// Settings that it suggests, such as the number of environments that it consists of.
    fn defaults(&self) -> Overrides {
        Overrides::new()
    }

    /// Makes the training environments, in order, and settles `settings.workers`.
    fn collectors(&self, settings: &mut Settings, features: Option<&Features>) -> Result<Vec<Collector>>;

    /// Makes at most `count` environments for evaluation, with the given time limit in place of their own.
    fn evaluation_envs(&self, count: usize, max_episode_steps: Option<u64>) -> Result<Box<dyn Envs>>;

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
        Self::from_factory(builtin::factory(make), None, Overrides::new())
    }

    /// Environments that run in this process and on any thread.
    pub fn from_factory(factory: Factory, name: Option<EnvName>, defaults: Overrides) -> Self {
        Self(Arc::new(Native { factory, name, defaults }))
    }

    /// The built-in environment called `name`.
    pub fn builtin(name: &str) -> Result<Self> {
        Self::named(&EnvName { name: name.into(), kwargs: Overrides::new() })
    }

    /// A built-in environment with options.
    pub fn named(env: &EnvName) -> Result<Self> {
        let name = &env.name;
        let Some(builtin) = Self::builtins().find(|builtin| builtin.name == name) else {
            let hint = suggestion(name, Self::builtins().map(|builtin| builtin.name));
            refuse!("`{name}` is not built in (other Gymnasium environments need the Python package){hint}");
        };
        let factory =
            (builtin.open)(&env.kwargs).map_err(|reason| Error::Invalid(format!("{name}: {reason}")))?;
        Ok(Self::from_factory(factory, Some(env.clone()), Overrides::new()))
    }

    /// Every built-in environment.
    pub fn builtins() -> impl Iterator<Item = &'static Builtin> {
        builtin::ALL.iter()
    }

    /// The settings of an algorithm here: `overrides`, then what the environment suggests, then the defaults.
    pub fn settings(&self, algorithm: crate::Algorithm, overrides: &Overrides) -> Result<Settings> {
        Settings::resolve(algorithm, &self.0.defaults().into_iter().chain(overrides.clone()).collect())
    }
}

struct Native {
    factory: Factory,
    name: Option<EnvName>,
    defaults: Overrides,
}

impl Source for Native {
    fn name(&self) -> Option<EnvName> {
        self.name.clone()
    }

    fn defaults(&self) -> Overrides {
        self.defaults.clone()
    }

    fn collectors(&self, settings: &mut Settings, _: Option<&Features>) -> Result<Vec<Collector>> {
        if settings.step_timeout.is_some() || settings.restart_crashed || !settings.info_keys.is_empty() {
            refuse!("step_timeout, restart_crashed and info_keys are for environments written in Python");
        }
        // Threads share memory, so processes would only add cost.
        settings.workers = Some(0);
        let runner = |share: Share| Runner::new((self.factory)(share.count), share).map(Collector::local);
        Share::split(settings, settings.threads).into_iter().map(runner).collect()
    }

    fn evaluation_envs(&self, count: usize, _: Option<u64>) -> Result<Box<dyn Envs>> {
        Ok((self.factory)(count))
    }
}
