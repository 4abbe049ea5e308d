//! Settings: their declaration, their defaults, and resolving them from names and values.

mod changes;
mod choices;
mod declaration;
mod defaults;
mod file;
mod init_policy;
mod rules;
mod value;

pub use choices::*;
pub use declaration::{SETTINGS, Settings};
pub use file::ConfigFile;
use serde_json::Value;
pub(crate) use value::is_none;
pub use value::parse_count;

use crate::error::{Error, Result, refuse, suggestion};

/// Values by name, as they come from flags, a file or Python.
pub type Overrides = serde_json::Map<String, Value>;

/// The description of one setting.
pub struct Setting {
    /// The TOML key and Python keyword; the flag has hyphens for its underscores.
    pub name: &'static str,
    /// The heading that it is listed under.
    pub group: &'static str,
    /// What it does.
    pub help: &'static str,
    /// Where it applies, or nothing if everywhere.
    pub scope: &'static str,
    /// The value that a flag's text stands for.
    pub parse: fn(&str) -> Value,
    applies: fn(&Settings) -> bool,
    range: value::Range,
    expected: fn() -> String,
    has_type: fn(&Value) -> bool,
    get: fn(&Settings) -> Value,
    set: fn(&mut Settings, &Value) -> Option<()>,
}

impl Setting {
    /// The setting called `name`.
    pub fn find(name: &str) -> Result<&'static Self> {
        SETTINGS.iter().find(|setting| setting.name == name).ok_or_else(|| {
            let hint = suggestion(name, SETTINGS.iter().map(|setting| setting.name));
            Error::WrongType(format!("unknown setting `{name}`{hint}"))
        })
    }

    /// The values that it takes, in words.
    pub fn accepts(&self) -> String {
        format!("{}{}", (self.expected)(), self.range)
    }

    /// Its value in `settings`.
    pub fn value(&self, settings: &Settings) -> Value {
        (self.get)(settings)
    }

    /// Whether it has any effect under `settings`.
    pub fn applies(&self, settings: &Settings) -> bool {
        (self.applies)(settings)
    }

    fn assign(&self, settings: &mut Settings, value: &Value) -> Result<()> {
        if self.range.allows(value) && (self.set)(settings, value).is_some() {
            return Ok(());
        }
        let message = format!("{} must be {}, not {value}", self.name, self.accepts());
        Err(if (self.has_type)(value) { Error::Invalid(message) } else { Error::WrongType(message) })
    }
}

impl Algorithm {
    /// The algorithm called `name`.
    pub fn find(name: &str) -> Result<Self> {
        let Some(algorithm) = Self::from_name(name) else {
            refuse!(
                "unknown algorithm `{name}` (known: {}){}",
                Self::names().join(", "),
                suggestion(name, Self::names())
            );
        };
        Ok(algorithm)
    }
}

pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

impl Settings {
    /// The defaults of `algorithm`.
    pub fn new(algorithm: Algorithm) -> Self {
        let mut settings = Self::plain(algorithm);
        settings.pick_parts();
        settings.suit_parts();
        settings
    }

    /// The settings of `algorithm` with `overrides`, and with the other defaults adapted to them.
    ///
    /// An unknown name, a value out of range and a setting that would have no effect are all errors.
    pub fn resolve(algorithm: Algorithm, overrides: &Overrides) -> Result<Self> {
        let given = overrides
            .iter()
            .map(|(name, value)| Ok((Setting::find(name)?, value)))
            .collect::<Result<Vec<_>>>()?;
        let apply = |settings: &mut Self| {
            given.iter().try_for_each(|(setting, value)| setting.assign(settings, value))
        };
        let mut settings = Self::plain(algorithm);
        settings.pick_parts();
        apply(&mut settings)?;
        settings.suit_policy();
        apply(&mut settings)?;
        settings.suit_parts();
        settings.drop_defaults_replaced_by(overrides);
        apply(&mut settings)?;
        if !overrides.contains_key("share_features_extractor") {
            settings.share_features_extractor = settings.is_convolutional()
                && settings.can_share()
                && settings.critic_learning_rate.is_none();
        }
        settings.check()?;
        settings.check_effect(overrides).map(|()| settings)
    }

    /// Turns off the defaults that would keep a `given` setting from meaning what it says.
    fn drop_defaults_replaced_by(&mut self, given: &Overrides) {
        if given.contains_key("learning_rate") {
            // As in Stable-Baselines3, one rate is for both networks.
            self.critic_learning_rate = None;
        }
        if given.contains_key("ent_coef") || given.contains_key("noise_bonus") {
            self.choice_bonus = 0.0;
        }
        if given.contains_key("gamma") {
            self.horizon_doubles_at = None;
        }
        if given.contains_key("log_std_init") || given.get("init_policy").is_some_and(|path| !is_none(path)) {
            self.fit_action_range = false;
        }
        if given.contains_key("n_steps") || given.contains_key("batch_size") {
            self.min_updates = None;
        }
    }

    /// Refuses a `given` setting that would have no effect.
    fn check_effect(&self, given: &Overrides) -> Result<()> {
        match SETTINGS.iter().find(|setting| given.contains_key(setting.name) && !setting.applies(self)) {
            Some(Setting { name, scope, .. }) => refuse!(
                "{name} has no effect on {} with these settings: it is only for {scope}",
                self.algorithm.name()
            ),
            None => Ok(()),
        }
    }

    /// Every setting that applies, by name. [`Settings::resolve`] turns it back into these settings.
    pub fn to_overrides(&self) -> Overrides {
        let applying = SETTINGS.iter().filter(|setting| setting.applies(self));
        applying.map(|setting| (setting.name.into(), setting.value(self))).collect()
    }
}
