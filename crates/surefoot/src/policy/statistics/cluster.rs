//! Finding a feature's readings among sentinels and outliers.

/// A cluster lies at least this many of its own widths from every other value.
const GAP: f64 = 8.0;

/// The narrowest run of `sorted`, distinct values that holds half of them, and is far from the rest.
///
/// A sentinel is one distinct value however often it occurs, so it never outnumbers the readings.
pub(super) fn main_cluster(sorted: &[f32]) -> Option<&[f32]> {
    let (len, least) = (sorted.len(), (sorted.len() / 2).max(2));
    let distance = |from: usize, to: usize| f64::from(sorted[to]) - f64::from(sorted[from]);
    let is_apart = |&(first, last): &(usize, usize)| {
        let gap = GAP * distance(first, last);
        last + 1 - first < len
            && (first == 0 || distance(first - 1, first) > gap)
            && (last + 1 == len || distance(last, last + 1) > gap)
    };
    let runs = (0..len).flat_map(|first| (first + least - 1..len).map(move |last| (first, last)));
    let (first, last) =
        runs.filter(is_apart).min_by(|a, b| distance(a.0, a.1).total_cmp(&distance(b.0, b.1)))?;
    Some(&sorted[first..=last])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readings_are_found_beside_any_sentinels() {
        for values in [&[-9999.0, -1.0, 1.0][..], &[-1.0, 1.0, 999.0, 9999.0], &[-3e38, -1.0, 1.0, 3e38]] {
            assert_eq!(main_cluster(values), Some(&[-1.0, 1.0][..]), "{values:?}");
        }
    }

    #[test]
    fn values_without_a_gap_have_no_cluster() {
        for values in [&[][..], &[0.0, 1e6], &[0.0, 1.0, 2.0, 5.0], &[0.0, 1e-3, 1.0, 2.0, 3.0, 4.0]] {
            assert_eq!(main_cluster(values), None, "{values:?}");
        }
    }
}
