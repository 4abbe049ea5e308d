//! FirstAction a checkpoint of format version 1.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};
use surefoot_base::Result;
use surefoot_env::Element;
use surefoot_settings::Settings;

use crate::archive::add_missing;
use crate::estimate::{RewardScale, ValueStatistics};
use crate::learner::{Learner, TrainingProgress};
use crate::policy::{Encoder, Moments, Policy, Statistics, is_bounded};
use crate::run::BEST_POLICY_FILE;
use crate::schedule::Span;
use crate::user_code::UserCode;

/// All that it kept about observations.
#[derive(Deserialize)]
struct Observations {
    count: f64,
    mean: Vec<f64>,
    scatter: Vec<f64>,
}

pub(super) fn upgrade_header(header: &mut Value) {
    add_missing(header, json!({"critic_scale": value_scale(header.get("critic_unit"))}));
}

fn value_scale(old: Option<&Value>) -> Value {
    json!(old.filter(|old| old.is_object()).map(|old| json!({"origin": old["origin"], "unit": old["scale"]})))
}

/// The progress, the statistics of values, and the update rule's variables.
type State = (TrainingProgress, ValueStatistics, BTreeMap<String, f64>);

/// It kept all of these in one object.
pub(super) fn read_state(bytes: &[u8], encoder: &Encoder) -> Result<(State, Option<Statistics>), String> {
    let read = || {
        let mut old = Value::Object(serde_json::from_slice(bytes)?);
        let observations = Option::<Observations>::deserialize(old["observations"].take())?;
        add_missing(&mut old, json!({"span": Span::default()}));
        let values = json!({"rewards": RewardScale::default(), "targets": old["targets"], "scale": value_scale(old.get("unit"))});
        let variables = json!({"kl_coef": old["kl_coef"]});
        Ok::<_, serde_json::Error>((State::deserialize(json!([old, values, variables]))?, observations))
    };
    let (state, observations) = read().map_err(|error| error.to_string())?;
    let Some(Observations { count, mean, scatter }) = observations else { return Ok((state, None)) };
    if [mean.len(), scatter.len()] != [encoder.raw_width(); 2] {
        return Err("its observations are not the policy's".into());
    }
    let assumed = |(mean, scatter): (f64, f64)| Moments::assumed(count, mean, (scatter / count).sqrt());
    let mut moments: Vec<_> = mean.into_iter().zip(scatter).map(assumed).collect();
    // Pixels were scaled as if they used their whole range.
    for index in encoder.pixels() {
        if let Element::Real { low, high, .. } = encoder.elements()[index]
            && is_bounded(low, high)
        {
            (moments[index].low, moments[index].high) = (low, high);
        }
    }
    let moments = |index: usize| if count > 0.0 { moments[index] } else { Moments::EMPTY };
    Ok((state, Some(Statistics::from_moments(encoder, count, moments))))
}

/// Takes into `learner` what its run folder kept elsewhere.
pub(crate) fn upgrade_run(
    learner: &mut Learner,
    settings: &mut Settings,
    budget: Option<u64>,
    folder: &Path,
    code: &UserCode,
) -> Result<()> {
    if learner.progress.best_return.is_some() {
        learner.best = Some(Policy::load_with(&folder.join(BEST_POLICY_FILE), code)?);
    }
    // That version wrote its first budget as `schedule_steps`. Only the user can have set one beyond the budget.
    if let Some(end) = settings.schedule_steps.take_if(|&mut steps| Some(steps) <= budget) {
        learner.progress.span = Span { start: 0, end };
    }
    Ok(())
}
