//! A batch's rows as sequences of consecutive steps, which minibatches never split.

use std::ops::Range;

use rand::seq::SliceRandom;
use surefoot_env::Rng;

/// A model without memory has sequences of one step.
#[derive(Clone, Default)]
pub(crate) struct Sequences(Vec<Range<u32>>);

impl Sequences {
    /// Cuts each of the `runs`, which are consecutive steps of one episode, into sequences of at most `length`.
    pub fn cut(&mut self, runs: impl IntoIterator<Item = Range<usize>>, length: usize) {
        self.0.clear();
        for run in runs {
            self.0.extend(
                run.clone().step_by(length).map(|start| start as u32..(start + length).min(run.end) as u32),
            );
        }
    }

    /// Shuffles them, and gives the rows of the fewest minibatches of about `size` rows at most.
    ///
    /// The minibatches have equal numbers of sequences, so that none is a noisy remnant.
    pub fn shuffled_minibatches(&mut self, size: usize, rng: &mut Rng) -> Vec<Vec<u32>> {
        let (rows, sequences): (usize, _) = (self.0.iter().map(ExactSizeIterator::len).sum(), self.0.len());
        let count = rows.div_ceil(size).min(sequences);
        if count > 1 {
            self.0.shuffle(rng);
        }
        let minibatch = |index: usize| {
            let mut rows = Vec::with_capacity(rows.div_ceil(count));
            for sequence in &self.0[index * sequences / count..(index + 1) * sequences / count] {
                sequence.clone().for_each(|row| rows.push(row));
            }
            rows
        };
        (0..count).map(minibatch).collect()
    }
}

#[test]
fn minibatches_hold_every_row_once_and_keep_sequences_whole() {
    let (mut sequences, rng) = (Sequences::default(), &mut surefoot_env::random::stream(0));
    sequences.cut([0..7, 7..8, 8..14], 3);
    let minibatches = sequences.shuffled_minibatches(5, rng);
    let mut rows = minibatches.concat();
    assert!(minibatches.len() == 3 && !rows.is_sorted());
    for sequence in [[0, 1, 2], [3, 4, 5], [8, 9, 10], [11, 12, 13]] {
        assert!(minibatches.iter().any(|rows| rows.array_windows().any(|window| *window == sequence)));
    }
    rows.sort_unstable();
    assert_eq!(rows, (0..14).collect::<Vec<_>>());

    sequences.cut(std::iter::once(0..10), 1);
    assert_eq!(sequences.shuffled_minibatches(4, rng).iter().map(Vec::len).collect::<Vec<_>>(), [3, 3, 4]);
    sequences.cut(std::iter::once(0..4), 1);
    assert_eq!(sequences.shuffled_minibatches(4, rng), [[0, 1, 2, 3]]);
}
