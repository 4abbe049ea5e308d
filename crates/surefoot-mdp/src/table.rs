//! Arithmetic on flat vectors and `[S, A]` tables.

#[inline]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    dot_by::<4>(a, b)
}

/// The same for vectors with an entry for each state.
#[inline(always)]
pub fn long_dot(a: &[f64], b: &[f64]) -> f64 {
    dot_by::<32>(a, b)
}

/// Separate running sums let the compiler use vector instructions.
#[inline(always)]
fn dot_by<const SUMS: usize>(a: &[f64], b: &[f64]) -> f64 {
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<SUMS>(), b.as_chunks::<SUMS>());
    let mut sums = [0.0; SUMS];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..SUMS {
            sums[lane] += a[lane] * b[lane];
        }
    }
    a_rest.iter().zip(b_rest).map(|(a, b)| a * b).chain(sums).sum()
}

#[inline(always)]
pub fn add_scaled(sum: &mut [f64], factor: f64, term: &[f64]) {
    sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += factor * term);
}

pub fn max(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::NEG_INFINITY, f64::max)
}

pub fn max_abs(values: &[f64]) -> f64 {
    max(values.iter().map(|value| value.abs()))
}

/// `values` over their largest magnitude, and that magnitude; `None` if all are zero.
pub fn to_unit(values: &[f64]) -> Option<(Vec<f64>, f64)> {
    let scale = max_abs(values);
    (scale > 0.0).then(|| (values.iter().map(|value| value / scale).collect(), scale))
}

/// The first index of the largest value.
pub fn argmax(values: &[f64]) -> usize {
    (0..values.len()).fold(0, |best, index| if values[index] > values[best] { index } else { best })
}

/// The rows of two tables side by side.
pub fn rows<'a>(a: &'a [f64], b: &'a [f64], width: usize) -> impl Iterator<Item = (&'a [f64], &'a [f64])> {
    a.chunks(width).zip(b.chunks(width))
}

/// Σ_a π(a|s) table(s, a) for each state.
pub fn expect(policy: &[f64], table: &[f64], width: usize) -> Vec<f64> {
    rows(policy, table, width).map(|(policy, row)| dot(policy, row)).collect()
}

/// The deterministic policy that takes each row's best action.
pub fn greedy(table: &[f64], width: usize) -> Vec<f64> {
    let one_hot = |best| (0..width).map(move |action| f64::from(action == best));
    table.chunks(width).map(argmax).flat_map(one_hot).collect()
}

/// (1 − α)·from + α·to.
pub fn mix(from: &[f64], to: &[f64], alpha: f64) -> Vec<f64> {
    from.iter().zip(to).map(|(from, to)| (1.0 - alpha) * from + alpha * to).collect()
}

/// Scales `weights` to sum to 1, and returns what they summed to.
pub fn normalise(weights: &mut [f64]) -> f64 {
    let total: f64 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= total);
    total
}

pub fn softmax(mut logits: Vec<f64>, width: usize) -> Vec<f64> {
    for row in logits.chunks_mut(width) {
        let top = max(row.iter().copied());
        row.iter_mut().for_each(|logit| *logit = (*logit - top).exp());
        normalise(row);
    }
    logits
}

/// KL(p‖q), as a sum of non-negative terms so that it stays accurate for nearly equal distributions.
pub fn kl(p: &[f64], q: &[f64]) -> f64 {
    let term = |(&p, &q): (&f64, &f64)| match (q - p) / p {
        _ if p == 0.0 => q,
        change if change.abs() < 0.5 => p * (change - change.ln_1p()),
        _ => q - p + p * (p.ln() - q.ln()),
    };
    p.iter().zip(q).map(term).sum()
}
