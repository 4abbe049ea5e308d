//! What a run learns besides its policy, as the settings describe it.

use std::collections::BTreeMap;
use std::sync::Arc;

use surefoot_base::Result;
use surefoot_env::Rng;
use surefoot_nn::Optimizer;
use surefoot_settings::{Baseline, CriticKind, Settings, Target};

use super::policy::network;
use crate::estimate::{
    Critic, CriticForm, LinearBaseline, ValueNetwork, ValueScale, ValueStatistics, Values,
};
use crate::learner::{Learner, TrainingProgress};
use crate::policy::{
    Architecture, Encoder, Head, MAX_PARAMETERS, NetworkSpec, Policy, Role, Statistics, first_gain,
};
use crate::update::UpdateState;
use crate::user_code::UserCode;

/// A learner that has not yet trained `policy`. The critic's weights are drawn from `rng`.
pub(crate) fn new_learner(
    settings: &Settings,
    mut policy: Policy,
    code: &UserCode,
    rng: &mut Rng,
) -> Result<Learner> {
    if let Some(networks) = code.networks.as_deref().filter(|_| settings.device.is_some()) {
        policy.offload(networks)?;
    }
    Ok(Learner {
        values: Values {
            critic: settings.has_critic().then(|| new_critic(settings, &policy, code, rng)).transpose()?,
            linear_baseline: (settings.baseline == Baseline::Linear)
                .then(|| LinearBaseline::new(&policy))
                .transpose()?,
            statistics: ValueStatistics::default(),
        },
        update: UpdateState { optimizer: Optimizer::new(settings.optimizer), variables: BTreeMap::new() },
        observations: settings.normalize_observations.then(|| Statistics::new(&policy.encoder)),
        progress: TrainingProgress::new(settings.seed),
        policy,
        best: None,
        task: Arc::default(),
    })
}

fn new_critic(settings: &Settings, policy: &Policy, code: &UserCode, rng: &mut Rng) -> Result<Critic> {
    if settings.share_features_extractor && policy.description.has_value {
        return Ok(Critic {
            form: CriticForm::State,
            encoder: None,
            network: None,
            scale: ValueScale::default(),
        });
    }
    let (form, outputs, action_inputs) = match (settings.target, policy.layout.single_choice()) {
        (Target::Q, Some(actions)) => (CriticForm::PerAction, actions, 0),
        (Target::Q, None) => (CriticForm::OfAction, 1, policy.layout.logits + policy.layout.gaussians()),
        _ => (CriticForm::State, 1, 0),
    };
    let shares_basis =
        settings.has_basis() && form != CriticForm::OfAction && settings.critic == CriticKind::Builtin;
    let encoder =
        (!shares_basis && !policy.encoder.is_dense()).then(|| Encoder::dense(policy.observation_space()));
    let architecture = match &policy.description.architecture {
        _ if settings.critic == CriticKind::User => Architecture::User,
        same if shares_basis || matches!(same, Architecture::Cnn { .. }) => same.clone(),
        _ => network(settings, &policy.description.images),
    };
    let first_gain = policy.description.images.is_empty().then(|| first_gain(policy.observation_space()));
    let (head, view) = (
        Head { outputs, first_gain, rng: Some(rng), ..Head::default() },
        encoder.as_ref().unwrap_or(&policy.encoder),
    );
    let spec = NetworkSpec::new(Role::Critic, policy.observation_space(), view, action_inputs, &head);
    let mut model = match architecture {
        Architecture::User => spec.own(code.networks.as_deref())?,
        _ => architecture.model(view, action_inputs, head, MAX_PARAMETERS)?,
    };
    if let Some(networks) = code.networks.as_deref().filter(|_| settings.device.is_some()) {
        spec.offload(networks, &architecture.layers(view, outputs), &mut model)?;
    }
    model.scale_pixels(view.pixel_scale());
    let network = Some(ValueNetwork { model, optimizer: Optimizer::new(settings.optimizer) });
    Ok(Critic { form, encoder, network, scale: ValueScale::default() })
}
