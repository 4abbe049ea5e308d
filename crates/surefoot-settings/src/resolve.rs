//! From names and values to settings, at the start of a run and in the middle of one.

use surefoot_base::{Result, refuse};

use crate::choices::{Algorithm, Choice, Sampling};
use crate::declaration::{SETTINGS, Setting, Settings};
use crate::defaults::{defaults, without_replaced_defaults};
use crate::value::Overrides;

impl Settings {
    /// The defaults of `algorithm`.
    pub fn new(algorithm: Algorithm) -> Self {
        defaults(&Self::of_algorithm(algorithm), &Overrides::new())
    }

    /// The settings of `algorithm` with `overrides`, and with the other defaults adapted to them.
    ///
    /// An unknown name, a value out of range and a setting that would have no effect are all errors.
    pub fn resolve(algorithm: Algorithm, overrides: &Overrides) -> Result<Self> {
        defaults(&Self::of_algorithm(algorithm).with(overrides)?, overrides).overridden(overrides)
    }

    /// These settings with `changes`, all of which a run under way has to be able to follow.
    pub fn changed(&self, changes: &Overrides) -> Result<Self> {
        for name in changes.keys() {
            if !Setting::find(name)?.can_change {
                let changeable = SETTINGS.iter().filter(|setting| setting.can_change);
                refuse!(
                    "{name} is fixed when a run starts: start a new run with init_policy. These can change: {}",
                    changeable.map(|setting| setting.name).collect::<Vec<_>>().join(", ")
                );
            }
            if name == "gamma" && self.sampling == Sampling::Vine {
                refuse!("gamma is fixed when a run with vine sampling starts");
            }
        }
        self.clone().overridden(changes)
    }

    /// These settings with `overrides`. Each value is checked, and their combination is not.
    pub fn with(mut self, overrides: &Overrides) -> Result<Self> {
        for (name, value) in overrides {
            Setting::find(name)?.assign(&mut self, value)?;
        }
        Ok(self)
    }

    fn overridden(self, overrides: &Overrides) -> Result<Self> {
        let settings = without_replaced_defaults(self, overrides).with(overrides)?;
        settings.check()?;
        settings.check_effect(overrides).map(|()| settings)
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
