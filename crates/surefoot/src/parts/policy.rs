//! The policy that the settings describe.

use surefoot_base::{Result, refuse};
use surefoot_env::{EnvSpec, Rng};
use surefoot_settings::{CriticKind, EnvName, FeatureKind, PolicyKind, Settings};

use super::images::{find_images, image_filters};
use crate::policy::{Architecture, Description, Features, Image, MAX_PARAMETERS, Policy, digit_base};
use crate::user_code::UserCode;

/// A new policy for environments of `spec`, or the one to `start` from.
pub(crate) fn new_policy(
    settings: &Settings,
    env: Option<EnvName>,
    spec: &EnvSpec,
    code: &UserCode,
    start: Option<Policy>,
    rng: &mut Rng,
) -> Result<Policy> {
    let (architecture, images, has_value) = match start.as_ref().map(|policy| &*policy.description) {
        Some(old) => (old.architecture.clone(), old.images.clone(), old.has_value),
        None => {
            let images = find_images(&spec.observation_space, settings)?;
            (
                architecture(settings, &images, code.features.as_ref())?,
                images,
                settings.share_features_extractor,
            )
        }
    };
    // A user's critic is promised one-hot inputs, and it shares the policy's.
    let reads_digits = settings.has_hidden_layers() && settings.critic == CriticKind::Builtin;
    let digit_base = match &start {
        Some(policy) if policy.description.digit_base.is_some() && !reads_digits => {
            refuse!(
                "init_policy reads its discrete observations as digits, which your own critic cannot share"
            )
        }
        Some(policy) => policy.description.digit_base,
        None => digit_base(&spec.observation_space, settings.frame_stack).filter(|_| reads_digits),
    };
    let description = Description {
        observation_space: spec.observation_space.clone(),
        action_space: spec.action_space.clone(),
        architecture,
        frame_stack: (settings.frame_stack > 1).then_some(settings.frame_stack),
        images,
        digit_base,
        has_value,
        env,
        max_episode_steps: settings.max_episode_steps,
        action_masking: settings.action_masking,
        obeys_observed_mask: settings.action_masking,
        seed: settings.seed,
    };
    let mut policy = match start {
        Some(policy) => {
            policy.check_fit(spec)?;
            // Tiles and Fourier features are laid out by the bounds that the policy was trained with.
            let kept =
                if policy.encoder.is_dense() { &description.observation_space } else { policy.frame_space() };
            let description = Description { observation_space: kept.clone(), ..description };
            policy.redescribed(description)?
        }
        None => Policy::build(
            description,
            code.for_policy(),
            Some((rng, settings.log_std_init as f32)),
            MAX_PARAMETERS,
        )?,
    };
    if has_value {
        // Like a critic of its own, the value starts at zero.
        policy.model.rescale_outputs(policy.layout.value_column(), 0.0, 0.0);
    }
    Ok(policy)
}

fn architecture(settings: &Settings, images: &[Image], features: Option<&Features>) -> Result<Architecture> {
    Ok(match (settings.policy, settings.features, features) {
        (_, FeatureKind::User, Some(Features::Array { shape, .. })) => {
            Architecture::FeatureArray { count: shape[2] }
        }
        (_, FeatureKind::User, Some(Features::Function { count, .. })) => {
            Architecture::FeatureFunction { count: *count }
        }
        (_, FeatureKind::User, None) => {
            refuse!("the features are your own, which settings never hold: pass them again")
        }
        (_, _, Some(_)) => refuse!("features were passed, so the setting features must be \"user\""),
        (_, FeatureKind::Tiles, _) => {
            Architecture::Tiles { tilings: settings.n_tilings, tiles: settings.n_tiles }
        }
        (_, FeatureKind::Fourier, _) => Architecture::Fourier { order: settings.fourier_order },
        (PolicyKind::Tabular, ..) => Architecture::Tabular,
        (PolicyKind::Linear, ..) => Architecture::Linear,
        (PolicyKind::User, ..) => Architecture::User,
        _ => network(settings, images),
    })
}

/// The built-in network for observations with these `images`, if any.
pub(super) fn network(settings: &Settings, images: &[Image]) -> Architecture {
    let (hidden, activation) = (settings.net_arch.clone(), settings.activation);
    let filters: Vec<_> = images.iter().map(|&image| image_filters(image, settings)).collect();
    if filters.is_empty() {
        Architecture::Mlp { hidden, activation }
    } else {
        Architecture::Cnn { filters, hidden, activation }
    }
}
