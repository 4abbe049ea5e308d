//! Loops over a row that is usually a few floats long, and now and then thousands.
//!
//! A short row stays inline and in order. A long one is worth a call into the CPU's widest instructions.

use surefoot_simd::{SimdLevel, with_simd};

use crate::buffer::LANES;

/// The length from which a row counts as long.
pub const LONG: usize = 2 * LANES;

/// Runs `work`, a loop over `len` items, which must be `#[inline(always)]`.
#[inline(always)]
pub fn run<T>(len: usize, work: impl FnOnce() -> T) -> T {
    #[inline(never)]
    fn widely<T>(work: impl FnOnce() -> T) -> T {
        with_simd!(SimdLevel::active(), _ => work())
    }
    if len < LONG { work() } else { widely(work) }
}

/// Converts each of `values` to the nearest float.
#[inline(always)]
pub fn convert<T: Copy + Into<f64>>(values: &[T], floats: &mut [f32]) {
    let (len, pairs) = (floats.len(), floats.iter_mut().zip(values));
    run(
        len,
        #[inline(always)]
        || pairs.for_each(|(float, &value)| *float = value.into() as f32),
    );
}

/// Joins `term` of each position in the equally long `rows`, in an order that depends only on their length.
#[inline(always)]
fn reduce<const N: usize>(
    rows: [&[f32]; N],
    start: f32,
    term: impl Fn([f32; N]) -> f32,
    join: impl Fn(f32, f32) -> f32,
) -> f32 {
    let len = rows[0].len();
    let rest =
        |from: usize, total| (from..len).fold(total, |total, at| join(total, term(rows.map(|row| row[at]))));
    if len < LONG {
        return rest(0, start);
    }
    let total = run(
        len,
        #[inline(always)]
        || {
            let mut partial = [start; LONG];
            for at in (0..len / LONG).map(|chunk| chunk * LONG) {
                let mut chunks = [&[0.0; LONG]; N];
                for (chunk, row) in chunks.iter_mut().zip(rows) {
                    *chunk = row[at..].first_chunk().expect("the rows are equally long");
                }
                for (lane, partial) in partial.iter_mut().enumerate() {
                    *partial = join(*partial, term(std::array::from_fn(|row| chunks[row][lane])));
                }
            }
            for half in [16, 8, 4, 2, 1] {
                for lane in 0..half {
                    partial[lane] = join(partial[lane], partial[lane + half]);
                }
            }
            partial[0]
        },
    );
    rest(len / LONG * LONG, total)
}

/// The sum of `term` over the positions of `rows`.
#[inline(always)]
pub fn sum<const N: usize>(rows: [&[f32]; N], term: impl Fn([f32; N]) -> f32) -> f32 {
    reduce(rows, 0.0, term, |a, b| a + b)
}

/// The largest of `values` and `least`. NaN is passed over.
#[inline(always)]
pub fn max(values: &[f32], least: f32) -> f32 {
    reduce([values], least, |[value]| value, |top, value| if value > top { value } else { top })
}

/// The first position of the largest value.
#[inline(always)]
pub fn argmax(values: &[f32]) -> usize {
    const BLOCK: usize = 4 * LONG;
    let mut best = (f32::NEG_INFINITY, 0);
    for (index, block) in values.chunks(BLOCK).enumerate() {
        let top = max(block, f32::NEG_INFINITY);
        best = if top > best.0 { (top, index * BLOCK) } else { best };
    }
    best.1 + values[best.1..].iter().position(|&value| value == best.0).unwrap_or(0)
}

/// Whether `test` holds for any of `values`.
#[inline(always)]
pub fn any(values: &[f32], test: impl Fn(f32) -> bool) -> bool {
    run(
        values.len(),
        #[inline(always)]
        || values.iter().fold(false, |any, &value| any | test(value)),
    )
}

#[test]
fn every_length_agrees_with_the_plain_loop() {
    for len in 1..400 {
        let values: Vec<f32> = (0..len).map(|at| ((at * 37 + len) % 101) as f32 - 50.0).collect();
        let top = values.iter().copied().fold(f32::MIN, f32::max);
        assert_eq!(
            sum([&values, &values], |[a, b]| a * b + a),
            values.iter().map(|a| a * a + a).sum::<f32>()
        );
        assert_eq!(max(&values, f32::MIN), top);
        assert_eq!(Some(argmax(&values)), values.iter().position(|&value| value == top));
        assert_eq!(any(&values, |value| value == 7.0), values.contains(&7.0));
    }
}
