//! `surefoot tune`. The search itself is Optuna's, so the host has to provide it.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use surefoot::{EnvName, Error, Result};

use crate::Host;
use crate::arguments::{EnvKwargs, count};
use crate::output::Output;
use crate::settings::SettingFlags;

#[derive(Args)]
#[command(
    after_help = "A setting that is given as a flag is fixed, and not searched. --out is the study's folder: \
the same command goes on with it."
)]
pub struct Tune {
    /// Such as trpo or ppo
    algorithm: String,
    /// A built-in environment or any Gymnasium id
    env: String,
    /// Environment steps in each run [default: 500k, or 2M from pixels]
    #[arg(long, value_parser = count)]
    steps: Option<u64>,
    /// Stop when the study has this many trials [default: 50, unless --minutes is given]
    #[arg(long, value_parser = count)]
    trials: Option<u64>,
    /// Stop in time to be done after this many minutes
    #[arg(long, value_parser = minutes)]
    minutes: Option<f64>,
    /// Seeds in each trial
    #[arg(long, value_parser = count, default_value_t = 3)]
    trial_seeds: u64,
    /// Fresh seeds on which the winner and the defaults are measured in the end
    #[arg(long, value_parser = count, default_value_t = 10)]
    fresh_seeds: u64,
    /// A TOML file that changes the search space
    #[arg(long, value_name = "FILE")]
    space: Option<PathBuf>,
    #[command(flatten)]
    kwargs: EnvKwargs,
    #[command(flatten)]
    settings: SettingFlags,
}

/// JSON has no infinity or NaN, so those would reach the search as no limit.
fn minutes(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|minutes: &f64| minutes.is_finite()).ok_or("write a number, such as 30 or 0.5")
}

impl Tune {
    pub fn run(self, host: Host) -> Result<Output> {
        let Self { algorithm, env, steps, trials, minutes, trial_seeds, fresh_seeds, space, .. } = self;
        let tune = host.tune.ok_or_else(|| {
            Error::Invalid(
                r#"tune needs the Python package: in Surefoot's source folder, pip install ".[tune]""#.into(),
            )
        })?;
        let mut arguments = json!({
            "algorithm": algorithm, "env": env, "steps": steps, "trials": trials, "minutes": minutes,
            "trial_seeds": trial_seeds, "fresh_seeds": fresh_seeds,
            "space": space.map(|path| path.display().to_string()),
            "env_kwargs": self.kwargs.extend(EnvName::default()).kwargs,
        });
        self.settings.0.into_iter().for_each(|(name, value)| arguments[name] = value);
        tune(&arguments).map(|(text, json)| Output::new(text, json))
    }
}
