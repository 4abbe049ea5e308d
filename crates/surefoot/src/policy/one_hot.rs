//! Coding a choice as inputs.

use surefoot_env::Space;

/// Above this many one-hot inputs, a batch and a first layer take more time and memory than the task can need.
const MAX_INPUTS: usize = 1 << 14;
const DIGIT_BASE: usize = 256;

/// A choice is one-hot. With a base, each digit of its index is, from the last digit to the first.
#[derive(Clone, Copy, Debug)]
pub(super) struct OneHot(pub Option<usize>);

/// The base for a network with hidden layers, which can put digits together again, if it needs one.
pub(crate) fn digit_base(space: &Space, frames: usize) -> Option<usize> {
    let inputs: usize = space.elements().iter().filter_map(|element| element.choices()).sum();
    (inputs.saturating_mul(frames) > MAX_INPUTS).then_some(DIGIT_BASE)
}

impl OneHot {
    /// The number of values of each digit of a choice among `count`.
    pub fn digits(self, count: usize) -> impl Iterator<Item = usize> {
        let base = self.0.unwrap_or(usize::MAX);
        std::iter::successors(Some(count), move |&rest| (rest > base).then(|| rest.div_ceil(base)))
            .map(move |rest| rest.min(base))
    }

    /// Sets the ones for `index` in `row`, which holds zeros, and returns the inputs that the choice takes.
    #[inline]
    pub fn write(self, count: usize, mut index: usize, row: &mut [f32]) -> usize {
        if self.0.is_none() {
            row[index] = 1.0;
            return count;
        }
        self.digits(count).fold(0, |start, size| {
            row[start + index % size] = 1.0;
            index /= size;
            start + size
        })
    }
}
