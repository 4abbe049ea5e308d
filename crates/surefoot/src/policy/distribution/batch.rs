//! A batch of distributions, made from a model's outputs.

use surefoot_nn::{Team, vector, wide};

use super::{Distribution, with_small_len};
use crate::policy::action_layout::{ActionLayout, FORBIDDEN, LayoutRef, is_forbidden};
use crate::spacing::resize;

/// Outputs that stay in the nearest cache while they are normalised.
const BLOCK_FLOATS: usize = 2048;
/// Blocks that are worth a thread.
const SHARED_BLOCKS: usize = 16;

/// One distribution per row.
#[derive(Clone, Default)]
pub(crate) struct Distributions {
    /// The outputs, with logits turned into log-probabilities.
    logs: Vec<f32>,
    /// Their exponentials: probabilities and standard deviations.
    exps: Vec<f32>,
    /// Whether the outputs given to `set` forbade anything.
    is_masked: bool,
}

impl Distributions {
    pub fn set(&mut self, layout: &ActionLayout, outputs: &[f32]) {
        self.resize(outputs.len());
        self.is_masked = layout.logits > 0 && wide::any(outputs, is_forbidden);
        normalize(layout, outputs, &mut self.logs, &mut self.exps, |_, _| ());
    }

    /// The same for a whole batch.
    pub fn set_many(&mut self, team: &mut Team, layout: &ActionLayout, outputs: &[f32]) {
        self.resize(outputs.len());
        let len = SHARED_BLOCKS * block_rows(layout) * layout.width;
        let parts = self.logs.chunks_mut(len).zip(self.exps.chunks_mut(len)).zip(outputs.chunks(len));
        let mut parts: Vec<_> = parts.map(|part| (part, false)).collect();
        team.for_each(&mut parts, |_, (((logs, exps), outputs), is_masked)| {
            *is_masked = layout.logits > 0 && wide::any(outputs, is_forbidden);
            normalize(layout, outputs, logs, exps, |_, _| ());
        });
        self.is_masked = parts.iter().any(|&(_, is_masked)| is_masked);
    }

    /// Like `set`, forbidding in each row what the corresponding one of `rows` forbids in `old`.
    pub fn set_masked_like(&mut self, layout: &ActionLayout, outputs: &[f32], old: &Self, rows: &[u32]) {
        self.resize(outputs.len());
        normalize(layout, outputs, &mut self.logs, &mut self.exps, |first, block| {
            let rows = if old.is_masked { &rows[first..] } else { &[] };
            for (logits, &row) in block.chunks_exact_mut(layout.width).zip(rows) {
                for (logit, &old) in
                    logits.iter_mut().zip(&old.row(layout, row as usize).logs[..layout.logits])
                {
                    *logit = if is_forbidden(old) { FORBIDDEN } else { *logit };
                }
            }
        });
    }

    /// Makes room for `len` outputs.
    pub fn resize(&mut self, len: usize) {
        resize(&mut self.logs, len);
        resize(&mut self.exps, len);
    }

    #[cfg(test)]
    pub fn is_masked(&self) -> bool {
        self.is_masked
    }

    pub fn rows(&self, layout: &ActionLayout) -> usize {
        self.logs.len() / layout.width
    }

    #[inline(always)]
    pub fn row<'a>(&'a self, layout: &'a ActionLayout, row: usize) -> Distribution<'a> {
        self.row_in(layout.view(), row)
    }

    #[inline(always)]
    pub fn row_in<'a>(&'a self, layout: LayoutRef<'a>, row: usize) -> Distribution<'a> {
        let range = row * layout.width..(row + 1) * layout.width;
        Distribution { layout, logs: &self.logs[range.clone()], exps: &self.exps[range] }
    }
}

fn block_rows(layout: &ActionLayout) -> usize {
    BLOCK_FLOATS.div_ceil(layout.width)
}

/// Turns `outputs` into `logs` and `exps`. `mask` sees each block of rows first, with the number of its first row.
#[inline(always)]
fn normalize(
    layout: &ActionLayout,
    outputs: &[f32],
    logs: &mut [f32],
    exps: &mut [f32],
    mask: impl Fn(usize, &mut [f32]),
) {
    // Most calls are for a few rows, where even a division shows.
    let rows = if outputs.len() <= BLOCK_FLOATS { BLOCK_FLOATS } else { block_rows(layout) };
    let (mut first, mut start) = (0, 0);
    while start < outputs.len() {
        let span = start..outputs.len().min(start + rows * layout.width);
        logs[span.clone()].copy_from_slice(&outputs[span.clone()]);
        mask(first, &mut logs[span.clone()]);
        (first, start) = (first + rows, span.end);
        normalize_block(layout, &mut logs[span.clone()], &mut exps[span]);
    }
}

fn normalize_block(layout: &ActionLayout, logs: &mut [f32], exps: &mut [f32]) {
    for (_, range) in &layout.choices {
        with_small_len(
            range.len(),
            #[inline(always)]
            |len| {
                for row in logs.chunks_exact_mut(layout.width) {
                    let logits = &mut row[range.start..][..len];
                    let top = wide::max(logits, FORBIDDEN);
                    wide::run(
                        len,
                        #[inline(always)]
                        || logits.iter_mut().for_each(|logit| *logit -= top),
                    );
                }
            },
        );
    }
    exps.copy_from_slice(logs);
    vector::exp(exps);
    for (_, range) in &layout.choices {
        with_small_len(
            range.len(),
            #[inline(always)]
            |len| {
                for (logs, exps) in
                    logs.chunks_exact_mut(layout.width).zip(exps.chunks_exact_mut(layout.width))
                {
                    let (logs, exps) = (&mut logs[range.start..][..len], &mut exps[range.start..][..len]);
                    let total = wide::sum([exps], |[exp]| exp);
                    let (log_total, share) = (total.ln(), total.recip());
                    wide::run(
                        len,
                        #[inline(always)]
                        || {
                            logs.iter_mut().for_each(|log| *log -= log_total);
                            exps.iter_mut().for_each(|exp| *exp *= share);
                        },
                    );
                }
            },
        );
    }
}
