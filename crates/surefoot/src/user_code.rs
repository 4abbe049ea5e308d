//! The parts of a run that are the user's own code, and so are in no file.

use std::path::Path;
use std::sync::Arc;

use surefoot_base::{Result, refuse};
use surefoot_settings::{Baseline, Settings, Update};

use crate::estimate::BaselineFunction;
use crate::policy::networks::Networks;
use crate::policy::{Features, Policy, PolicyCode};
use crate::update::UpdateRule;

/// What is passed beside the settings, and has to be passed again to resume or to load.
#[derive(Clone, Default)]
pub struct UserCode {
    /// φ(s, a), for the setting `features = "user"`.
    pub features: Option<Features>,
    /// f(s), for the setting `baseline = "user"`.
    pub baseline: Option<BaselineFunction>,
    /// For the setting `update = "user"`.
    pub update: Option<Arc<dyn UpdateRule>>,
    /// For the settings `policy = "user"`, `critic = "user"` and `device`.
    pub networks: Option<Arc<dyn Networks>>,
}

impl UserCode {
    /// Checks it against `settings`, and moves the networks to their device.
    pub(crate) fn fitted(mut self, settings: &Settings) -> Result<Self> {
        match settings.baseline {
            Baseline::User => drop(self.baseline_function()?),
            _ if self.baseline.is_some() => {
                refuse!("a baseline function was passed, so the setting baseline must be \"user\"")
            }
            _ => {}
        }
        match settings.update {
            Update::User => drop(self.update_rule()?),
            _ if self.update.is_some() => {
                refuse!("an update rule was passed, so the setting update must be \"user\"")
            }
            _ => {}
        }
        match (&settings.device, &self.networks) {
            (Some(device), Some(networks)) => self.networks = Some(networks.on(device)?),
            (Some(device), None) if device != "auto" => {
                refuse!("the setting device needs the Python package, with PyTorch")
            }
            _ => {}
        }
        Ok(self)
    }

    pub(crate) fn baseline_function(&self) -> Result<BaselineFunction> {
        let Some(function) = self.baseline.clone() else {
            refuse!("the baseline is your own function, which settings never hold: pass it again")
        };
        Ok(function)
    }

    pub(crate) fn update_rule(&self) -> Result<Arc<dyn UpdateRule>> {
        let Some(rule) = self.update.clone() else {
            refuse!(
                "the update is your own rule, which settings never hold: in Rust, pass it as UserCode::update"
            )
        };
        Ok(rule)
    }

    pub(crate) fn for_policy(&self) -> PolicyCode<'_> {
        PolicyCode { features: self.features.as_ref(), networks: self.networks.as_deref() }
    }
}

impl Policy {
    /// Like [`Policy::load`], for a policy that may need the user's feature function or network.
    pub fn load_with(path: &Path, code: &UserCode) -> Result<Self> {
        Self::read(path, code.for_policy())
    }

    /// The inverse of [`Policy::to_bytes`].
    pub fn from_bytes(bytes: &[u8], code: &UserCode) -> Result<Self> {
        Self::decode(bytes, code.for_policy(), None)
    }
}
