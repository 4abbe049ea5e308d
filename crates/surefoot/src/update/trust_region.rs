//! The natural gradient (Kakade 2002) and the trust region (Schulman et al. 2015).

use rand::seq::SliceRandom;
use surefoot_nn::{Batch, Buffer, Model, Passes, Team, vector};

use super::conjugate_gradient::conjugate_gradient;
use super::surrogate::{Scratch, Surrogate};
use super::{Context, Report};
use crate::error::Result;
use crate::learner::Ledger;
use crate::policy::Policy;
use crate::settings::Update;

/// A Fisher matrix from fewer states than this is too rough to be worth the saving.
const MIN_FISHER_ROWS: usize = 256;
/// The log-ratio is not quite linear in a step's length, so a shortened step aims this far below its bound.
const LOG_RATIO_MARGIN: f64 = 0.8;

/// Maximises the surrogate subject to a mean KL(π_old‖π) of at most δ.
///
/// If no step qualifies, the parameters stay as they were, bit for bit.
pub(super) fn step(
    team: &mut Team,
    passes: &mut Passes<Scratch>,
    policy: &mut Policy,
    ledger: &mut Ledger,
    context: Context,
) -> Result<Report> {
    let Context { settings, samples, watch, .. } = context;
    let (model, family) = (&mut *policy.model, &*policy.family);
    let delta = settings.scheduled_kl(ledger.progress(settings)).unwrap_or_default();
    let surrogate = Surrogate::with_bonuses(samples, family, settings, ledger.progress(settings));

    // 1. g is the gradient of the surrogate at θ_old.
    let before = surrogate.differentiate(team, passes, model, &samples.states, -1.0).objective;
    let g = Buffer::from_slice(passes.gradient());
    let mut report = Report {
        gradient_norm: Some(vector::dot(&g, &g).sqrt()),
        accepted: Some(false),
        kl: Some(0.0),
        ..Report::default()
    };

    // 2. Solve (F + damping·I)x = g.
    let mut rows = samples.states.clone();
    let wanted = ((settings.fisher_fraction * rows.len() as f64).ceil() as usize).max(MIN_FISHER_ROWS);
    let rows = if wanted < rows.len() { rows.partial_shuffle(&mut ledger.rng, wanted).0 } else { &mut rows };
    rows.sort_unstable();
    let mut fisher = Fisher::new(team, passes, model, surrogate, rows);
    let mut x = conjugate_gradient(&g, settings.cg_max_steps, settings.cg_damping as f32, |v, product| {
        product.copy_from_slice(fisher.times(team, v));
        watch.check()
    })?;

    // 3. The full step has a predicted KL of exactly δ. Only the direction of x matters, and its size may be extreme.
    let size = x.iter().fold(0.0, |size, value| value.abs().max(size));
    vector::scale(&mut x, size.recip());
    let curvature = vector::dot(&x, fisher.times(team, &x));
    if !(curvature.is_finite() && curvature > 0.0) {
        return Ok(report);
    }
    let mut length = (2.0 * delta / curvature).sqrt();

    // 4. Shrink it until the surrogate improves and the KL on the whole batch is within δ.
    let searches = settings.update == Update::TrustRegion;
    let old = Buffer::from_slice(model.parameters());
    let mut try_step = |length: f64| {
        model.edit(&mut |parameters| {
            parameters.copy_from_slice(&old);
            vector::add_scaled(parameters, length as f32, &x);
        });
        let (score, log_ratio) = surrogate.measure_move(team, passes, model, &samples.states);
        let is_finite = model.parameters().iter().all(|value| value.is_finite());
        watch.check().map(|()| (score, f64::from(log_ratio), is_finite))
    };
    for attempt in 1..=if searches { settings.line_search_max_iter } else { 1 } {
        let (mut after, mut log_ratio, mut is_finite) = try_step(length)?;
        // A mean over states would let a rare one become certain in one step, and then no gradient could undo that.
        while let Some(most) = settings.max_log_ratio.filter(|&most| log_ratio > most && length.is_normal()) {
            length *= (LOG_RATIO_MARGIN * most / log_ratio).max(0.1);
            (after, log_ratio, is_finite) = try_step(length)?;
        }
        let gain = after.objective - before;
        is_finite &= gain.is_finite() && after.kl.is_finite();
        report.line_search_steps = searches.then_some(attempt);
        if is_finite && (!searches || gain > 0.0 && after.kl <= delta) {
            let expected_gain = Some(length * vector::dot(&g, &x));
            return Ok(Report {
                accepted: Some(true),
                kl: Some(after.kl),
                gain: Some(gain),
                expected_gain,
                ..report
            });
        }
        length *= settings.line_search_shrinking_factor;
    }
    model.set_parameters(&old);
    Ok(report)
}

/// F = the mean of JᵀMJ over some states, where M is the metric of the old distribution.
pub(super) struct Fisher<'a> {
    passes: &'a mut Passes<Scratch>,
    model: &'a dyn Model,
    surrogate: Surrogate<'a>,
    batch: Batch<'a>,
    /// One over the states' total weight.
    share: f32,
}

impl<'a> Fisher<'a> {
    pub fn new(
        team: &mut Team,
        passes: &'a mut Passes<Scratch>,
        model: &'a dyn Model,
        surrogate: Surrogate<'a>,
        rows: &'a [u32],
    ) -> Self {
        let batch = Batch { inputs: &surrogate.samples.inputs, rows };
        passes.linearize(team, model, batch);
        let total: f64 = rows.iter().map(|&row| f64::from(surrogate.samples.weights[row as usize])).sum();
        Self { passes, model, surrogate, batch, share: total.recip() as f32 }
    }

    pub fn times(&mut self, team: &mut Team, v: &[f32]) -> &[f32] {
        let (Surrogate { samples, family, .. }, share) = (self.surrogate, self.share);
        self.passes.metric_product(team, self.model, self.batch, v, |tile| {
            for (index, &row) in tile.rows.iter().enumerate() {
                let (row, at) = (row as usize, index * family.width..(index + 1) * family.width);
                samples.old.row(family, row).metric(
                    &tile.outputs[at.clone()],
                    share * samples.weights[row],
                    &mut tile.cotangent[at],
                );
            }
        });
        self.passes.gradient()
    }
}
