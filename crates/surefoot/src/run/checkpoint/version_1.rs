//! Opening a checkpoint of format version 1.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use surefoot_env::Element;

use super::Checkpoint;
use crate::error::Result;
use crate::estimate::RewardScale;
use crate::learner::Ledger;
use crate::policy::{Encoder, Moments, Policy, Statistics, is_bounded};
use crate::run::BEST_POLICY_FILE;
use crate::schedule::Span;
use crate::settings::Settings;
use crate::user_code::UserCode;

/// All that it kept about observations.
#[derive(Deserialize)]
struct Observations {
    count: f64,
    mean: Vec<f64>,
    scatter: Vec<f64>,
}

pub(super) fn read_ledger(bytes: &[u8], encoder: &Encoder) -> Result<(Ledger, Option<Statistics>), String> {
    let read = || {
        let mut ledger: Map<String, Value> = serde_json::from_slice(bytes)?;
        let observations =
            Option::<Observations>::deserialize(ledger.remove("observations").unwrap_or_default())?;
        ledger.extend([
            ("span".into(), json!(Span::default())),
            ("rewards".into(), json!(RewardScale::default())),
        ]);
        Ok::<_, serde_json::Error>((serde_json::from_value(ledger.into())?, observations))
    };
    let (ledger, observations) = read().map_err(|error| error.to_string())?;
    let Some(Observations { count, mean, scatter }) = observations else { return Ok((ledger, None)) };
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
    Ok((ledger, Some(Statistics::from_moments(encoder, count, moments))))
}

/// Takes into `checkpoint` what its run folder kept elsewhere.
pub(crate) fn upgrade_run(
    checkpoint: &mut Checkpoint,
    settings: &mut Settings,
    budget: Option<u64>,
    folder: &Path,
    code: &UserCode,
) -> Result<()> {
    if !checkpoint.is_version_1 {
        return Ok(());
    }
    let learner = &mut checkpoint.learner;
    if learner.ledger.best_return.is_some() {
        learner.best = Some(Policy::load_with(&folder.join(BEST_POLICY_FILE), code)?);
    }
    // That version wrote its first budget as `schedule_steps`. Only the user can have set one beyond the budget.
    if let Some(end) = settings.schedule_steps.take_if(|&mut steps| Some(steps) <= budget) {
        learner.ledger.span = Span { start: 0, end };
    }
    Ok(())
}
