//! How files and flags name an environment.

use serde::{Deserialize, Serialize};
use surefoot_base::{Result, refuse};

use crate::value::Overrides;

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
            Some(env) if !env.name.contains(':') || env.name.ends_with(".toml") => Ok(env),
            Some(env) => refuse!(
                "`{}` imports a module, which a file may not ask for: pass the environment again (--env, or env= in Python)",
                env.name
            ),
            None => refuse!(
                "the environment or its options were your own objects, which files never hold: pass the environment again (--env, or env= in Python)"
            ),
        }
    }
}

/// What a run folder keeps about its environments besides their name, all as plain data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EnvRecord {
    /// The options that they were made with.
    pub kwargs: Overrides,
    /// The version of each library that decides how they behave.
    pub versions: Overrides,
    /// What has been changed in them since they were made, in a form that only their source reads.
    pub task: Vec<u8>,
}
