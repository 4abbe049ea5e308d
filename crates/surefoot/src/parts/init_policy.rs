//! The settings that a policy to start from decides.

use surefoot_base::{Result, refuse};
use surefoot_settings::{Algorithm, FeatureKind, Overrides, PolicyKind, Setting, Settings};

use crate::policy::images::filter;
use crate::policy::{Architecture, Description, Policy};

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

/// The network of the `init_policy` among the user's `overrides`, if any, so that other defaults can follow it.
pub(crate) fn settings_of_init_policy(algorithm: Algorithm, overrides: &Overrides) -> Result<Overrides> {
    let asked = Settings::new(algorithm).with(overrides)?;
    let Some(path) = &asked.init_policy else { return Ok(Overrides::new()) };
    let (description, mut loaded) = (Policy::read_description(path)?, asked.clone());
    describe(&mut loaded, &description);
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

/// Makes `settings` describe the `policy` that a run starts from.
pub(crate) fn adopt_policy(settings: &mut Settings, policy: &Policy) {
    describe(settings, &policy.description);
    settings.fit_action_range = false;
    // A policy that was trained on raw observations has to go on seeing them.
    settings.normalize_observations &= policy.encoder.normalizer.is_some();
}

/// Makes `settings` describe the network of a policy.
fn describe(settings: &mut Settings, description: &Description) {
    settings.frame_stack = description.frame_stack.unwrap_or(1);
    settings.share_features_extractor &= description.has_value;
    (settings.policy, settings.features) = (PolicyKind::Linear, FeatureKind::None);
    match description.architecture.clone() {
        Architecture::Tabular => settings.policy = PolicyKind::Tabular,
        Architecture::Linear => {}
        Architecture::Tiles { tilings, tiles } => {
            (settings.features, settings.n_tilings, settings.n_tiles) = (FeatureKind::Tiles, tilings, tiles)
        }
        Architecture::Fourier { order } => {
            (settings.features, settings.fourier_order) = (FeatureKind::Fourier, order)
        }
        Architecture::FeatureArray { .. } | Architecture::FeatureFunction { .. } => {
            settings.features = FeatureKind::User
        }
        Architecture::User => settings.policy = PolicyKind::User,
        Architecture::Mlp { hidden, activation } => {
            (settings.policy, settings.net_arch, settings.activation) = (PolicyKind::Mlp, hidden, activation);
            settings.conv_layers.clear();
        }
        Architecture::Cnn { filters, hidden, activation } => {
            (settings.policy, settings.net_arch, settings.activation) = (PolicyKind::Cnn, hidden, activation);
            settings.conv_layers = filters.first().into_iter().flatten().copied().map(filter).collect();
        }
    }
}
