//! Settings as a TOML file.

use std::path::Path;

use serde_json::Value;
use surefoot_base::{Error, Result, files};

use crate::env_name::{EnvName, EnvRecord};
use crate::value::SettingValue;
use crate::{Algorithm, Choice, Overrides, Settings, is_none, parse_count};

const MAX_BYTES: u64 = 1 << 20;

/// A `--config` file, or a run folder's `config.toml`: settings, and what they were used on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ConfigFile {
    /// The key `algorithm`.
    pub algorithm: Option<Algorithm>,
    /// The key `env`.
    pub env: Option<String>,
    /// The table `env_kwargs`.
    pub env_kwargs: Overrides,
    /// The key `steps`: the run's total.
    pub steps: Option<u64>,
    /// The table `versions`: those of the libraries behind the environment.
    pub versions: Overrides,
    /// Every other key.
    pub settings: Overrides,
}

impl ConfigFile {
    /// A file that names these.
    pub fn new(algorithm: Algorithm, env: Option<EnvName>, steps: Option<u64>, settings: Overrides) -> Self {
        let (env, env_kwargs) = env.map(|env| (env.name, env.kwargs)).unzip();
        let env_kwargs = env_kwargs.unwrap_or_default();
        Self { algorithm: Some(algorithm), env, env_kwargs, steps, versions: Overrides::new(), settings }
    }

    /// What repeats a run on the environment with this `name` and `record`.
    pub fn of(settings: &Settings, name: Option<EnvName>, record: EnvRecord, steps: Option<u64>) -> Self {
        let mut named = settings.to_overrides();
        // Left out, so that the file can start the same run anew in another folder.
        named.retain(|name, _| !matches!(name.as_str(), "out" | "overwrite"));
        let EnvRecord { kwargs, versions, .. } = record;
        Self { env_kwargs: kwargs, versions, ..Self::new(settings.algorithm, name, steps, named) }
    }

    /// What the file says about the environments of a run whose checkpoint holds `task`.
    pub fn env_record(&self, task: Vec<u8>) -> EnvRecord {
        EnvRecord { kwargs: self.env_kwargs.clone(), versions: self.versions.clone(), task }
    }

    /// The setting called `name`, unless it is missing or none.
    pub fn setting(&self, name: &str) -> Option<&Value> {
        self.settings.get(name).filter(|value| !is_none(value))
    }

    /// Reads the file at `path`.
    pub fn read(path: &Path) -> Result<Self> {
        let text = String::from_utf8(files::read(path, MAX_BYTES)?).map_err(Error::format(path))?;
        Self::parse(&text).map_err(|reason| Error::Invalid(format!("{}: {reason}", path.display())))
    }

    /// Reads the file at `path` to start a new run, whose budget may be another.
    ///
    /// Version 0.1.0 wrote a run's first budget as `schedule_steps`, which nobody had chosen.
    pub fn read_for_new_run(path: &Path) -> Result<Self> {
        let mut file = Self::read(path)?;
        let has = |name| file.settings.contains_key(name);
        let is_from_0_1 = has("checkpoint_seconds") && has("log_std_init") && !has("fit_action_range");
        let schedule = file.setting("schedule_steps").and_then(Value::as_u64);
        if is_from_0_1 && schedule.zip(file.steps).is_some_and(|(schedule, steps)| schedule <= steps) {
            file.settings.shift_remove("schedule_steps");
        }
        Ok(file)
    }

    /// Reads the text of a file.
    pub fn parse(text: &str) -> Result<Self, String> {
        let table: toml::Table = text.parse().map_err(|error: toml::de::Error| error.to_string())?;
        let mut file = Self::default();
        for (key, value) in table {
            let value = from_toml(value);
            let wrong = |expected: &str| format!("{key} must be {expected}, not {value}");
            match key.as_str() {
                "algorithm" => {
                    file.algorithm =
                        Some(Algorithm::read(&value).ok_or_else(|| wrong(&Algorithm::expected()))?)
                }
                "env" => file.env = Some(String::read(&value).ok_or_else(|| wrong("a name"))?),
                "env_kwargs" => file.env_kwargs = value.as_object().ok_or_else(|| wrong("a table"))?.clone(),
                "versions" => file.versions = value.as_object().ok_or_else(|| wrong("a table"))?.clone(),
                "steps" => {
                    let steps = u64::read(&value).or_else(|| parse_count(value.as_str()?));
                    file.steps = Some(steps.ok_or_else(|| wrong("a count of steps"))?);
                }
                _ => drop(file.settings.insert(key, value)),
            }
        }
        Ok(file)
    }

    /// The environment that the file names.
    pub fn env_name(&self) -> Option<EnvName> {
        self.env.clone().map(|name| EnvName { name, kwargs: self.env_kwargs.clone() })
    }

    /// The text of the file.
    pub fn to_text(&self) -> String {
        let head = [
            ("algorithm", self.algorithm.map(|algorithm| algorithm.name().into())),
            ("env", self.env.clone().map(Value::from)),
            ("steps", self.steps.map(Value::from)),
            ("env_kwargs", (!self.env_kwargs.is_empty()).then(|| self.env_kwargs.clone().into())),
            ("versions", (!self.versions.is_empty()).then(|| self.versions.clone().into())),
        ];
        let head = head.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
        head.chain(self.settings.clone())
            .map(|(key, value)| (key, to_toml(if value.is_null() { "none".into() } else { value })))
            .collect::<toml::Table>()
            .to_string()
    }
}

fn from_toml(value: toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) => number.write(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(from_toml).collect(),
        table if table == null() => Value::Null,
        toml::Value::Table(table) => table.into_iter().map(|(key, value)| (key, from_toml(value))).collect(),
    }
}

fn to_toml(value: Value) -> toml::Value {
    match value {
        Value::Array(items) => toml::Value::Array(items.into_iter().map(to_toml).collect()),
        Value::Object(map) => {
            toml::Value::Table(map.into_iter().map(|(key, value)| (key, to_toml(value))).collect())
        }
        other => toml::Value::try_from(other).unwrap_or_else(|_| null()),
    }
}

/// TOML has no null. A setting writes "none", but to an environment that would be text like any other.
fn null() -> toml::Value {
    toml::Value::Table([("none".into(), true.into())].into_iter().collect())
}
