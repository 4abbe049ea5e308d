//! The settings that a policy to start from decides.

use super::{Overrides, Setting, Settings};
use crate::Algorithm;
use crate::error::{Result, refuse};
use crate::policy::{Description, Policy};

/// Those that say what the network is.
const NETWORK: [&str; 9] = [
    "policy",
    "features",
    "n_tilings",
    "n_tiles",
    "fourier_order",
    "frame_stack",
    "conv_layers",
    "net_arch",
    "activation",
];

impl Settings {
    /// Makes these describe the network of a policy.
    pub(crate) fn describe(&mut self, description: &Description) {
        description.architecture.describe(self);
        self.frame_stack = description.frame_stack.unwrap_or(1);
        self.share_features_extractor &= description.has_value;
    }

    /// The network of the `init_policy` among the user's `overrides`, if any, so that other defaults can follow it.
    pub(crate) fn of_init_policy(algorithm: Algorithm, overrides: &Overrides) -> Result<Overrides> {
        let mut asked = Self::plain(algorithm);
        for (name, value) in overrides {
            Setting::find(name)?.assign(&mut asked, value)?;
        }
        let Some(path) = &asked.init_policy else { return Ok(Overrides::new()) };
        let (description, mut loaded) = (Policy::read_description(path)?, asked.clone());
        loaded.describe(&description);
        if asked.is_convolutional() && loaded.is_convolutional() {
            loaded.policy = asked.policy;
        }
        if asked.conv_layers.is_empty() {
            loaded.conv_layers.clear();
        }
        let mut network = Overrides::new();
        for name in NETWORK {
            let setting = Setting::find(name)?;
            let (wanted, value) = (setting.value(&asked), setting.value(&loaded));
            if overrides.contains_key(name) && wanted != value {
                refuse!(
                    "{name} is {wanted}, but init_policy decides the network, and has {value}: leave {name} out"
                );
            }
            // Without hidden layers of the policy's, these shape only a critic, which is new.
            let is_for_critic =
                matches!(name, "conv_layers" | "net_arch" | "activation") && !loaded.has_hidden_layers();
            if setting.applies(&loaded) && !is_for_critic {
                network.insert(name.into(), value);
            }
        }
        Ok(network)
    }
}
