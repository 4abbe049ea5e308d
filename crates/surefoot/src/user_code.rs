//! The parts of a run that are the user's own code, and so are in no file.

use std::sync::Arc;

use crate::error::{Result, refuse};
use crate::estimate::BaselineFunction;
use crate::policy::{Features, Networks};
use crate::settings::{Baseline, Settings};

/// What is passed beside the settings, and has to be passed again to resume or to load.
#[derive(Clone, Default)]
pub struct UserCode {
    /// φ(s, a), for the setting `features = "user"`.
    pub features: Option<Features>,
    /// f(s), for the setting `baseline = "user"`.
    pub baseline: Option<BaselineFunction>,
    /// For the settings `policy = "user"`, `critic = "user"` and `device`.
    pub networks: Option<Arc<dyn Networks>>,
}

impl UserCode {
    /// Checks it against `settings`, and moves the networks to their device.
    pub(crate) fn fitted(mut self, settings: &Settings) -> Result<Self> {
        match (settings.baseline, &self.baseline) {
            (Baseline::User, None) => {
                refuse!("the baseline is your own function, which settings never hold: pass it again")
            }
            (Baseline::User, _) | (_, None) => {}
            _ => refuse!("a baseline function was passed, so the setting baseline must be \"user\""),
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
}
