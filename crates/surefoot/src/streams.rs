//! The independent random streams of a run.

use surefoot_env::random;

/// What a stream is for. The numbers are part of what a seed means, so they never change.
#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Weights = 0,
    Learning = 1,
    Environments = 2,
    Prediction = 3,
    Evaluation = 4,
    Sweep = 5,
}

impl Stream {
    pub fn seed(self, run_seed: u64) -> u64 {
        random::derive(run_seed, self as u64)
    }
}

/// A seed for an environment. Many simulators take no more than 31 bits.
pub(crate) fn env_seed(bits: u64) -> u64 {
    bits >> 33
}
