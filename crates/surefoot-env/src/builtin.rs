//! The built-in environments, by name.

use std::sync::Arc;

use serde_json::{Map, Value};

use crate::classic::{Acrobot, CartPole, MountainCar, MountainCarContinuous, Pendulum};
use crate::{Env, Envs, Many};

/// Makes a batch of the given number of environments.
pub type Factory = Arc<dyn Fn(usize) -> Box<dyn Envs> + Send + Sync>;

/// An environment's keyword arguments.
pub type Options = Map<String, Value>;

/// A built-in environment.
pub struct Builtin {
    /// The name to ask for.
    pub name: &'static str,
    /// One line about the task.
    pub summary: &'static str,
    /// Gives the environment's factory, or says which option is wrong.
    pub open: fn(&Options) -> Result<Factory, String>,
}

/// Every built-in environment.
pub const ALL: &[Builtin] = &[
    Builtin { name: "CartPole-v1", summary: "Balance a pole on a cart", open: plain::<CartPole> },
    Builtin {
        name: "Pendulum-v1",
        summary: "Swing a pendulum up and hold it there",
        open: plain::<Pendulum>,
    },
    Builtin { name: "Acrobot-v1", summary: "Swing a two-link chain above a line", open: plain::<Acrobot> },
    Builtin {
        name: "MountainCar-v0",
        summary: "Rock a weak car out of a valley",
        open: plain::<MountainCar>,
    },
    Builtin {
        name: "MountainCarContinuous-v0",
        summary: "The same with a continuous throttle",
        open: plain::<MountainCarContinuous>,
    },
];

/// The built-in environment called `name`.
pub fn find(name: &str) -> Option<&'static Builtin> {
    ALL.iter().find(|builtin| builtin.name == name)
}

/// The factory for environments that `make` makes one at a time.
pub fn factory<E: Env>(make: impl Fn() -> E + Send + Sync + 'static) -> Factory {
    Arc::new(move |count| Box::new(Many::new(count, &make)))
}

fn plain<E: Env + Default>(options: &Options) -> Result<Factory, String> {
    match options.keys().next() {
        Some(key) => Err(format!("the built-in version has no option `{key}`")),
        None => Ok(factory(E::default)),
    }
}
