//! Checks of what users pass in, with errors that say where the fault is.

use surefoot_base::{Result, refuse};
use surefoot_env::Space;

use crate::table::normalise;

/// The most transitions in an MDP, and so the most state-action pairs.
pub const MAX_TRANSITIONS: usize = 100_000_000;
/// How far from 1 probabilities may sum: enough for float32 rounding.
const SUM_TOLERANCE: f64 = 1e-5;
/// Leaves room to square a return.
const MAX_REWARD: f64 = 1e100;

/// The states or the actions of an MDP.
#[derive(Debug)]
pub struct Axis {
    noun: &'static str,
    pub count: usize,
    pub names: Option<Vec<String>>,
}

impl Axis {
    pub fn numbered(noun: &'static str, count: usize) -> Result<Self> {
        if !(1..=Space::MAX_SIZE).contains(&count) {
            refuse!("an MDP must have 1 to {} {noun}s, not {count}", Space::MAX_SIZE);
        }
        Ok(Self { noun, count, names: None })
    }

    pub fn named(noun: &'static str, names: &[String]) -> Result<Self> {
        Ok(Self { names: Some(names.to_vec()), ..Self::numbered(noun, names.len())? })
    }

    /// "state 3" or "state `home`".
    pub fn label(&self, index: usize) -> String {
        match self.names.as_ref().and_then(|names| names.get(index)) {
            Some(name) => format!("{} `{name}`", self.noun),
            None => format!("{} {index}", self.noun),
        }
    }

    pub fn check_index(&self, index: usize, place: impl Fn() -> String) -> Result<()> {
        if index >= self.count {
            let Self { noun, count, .. } = self;
            refuse!("{}: there is no {noun} {index}; the {noun}s are 0 to {}", place(), count - 1);
        }
        Ok(())
    }

    /// Checks a distribution over this axis and removes its rounding error.
    pub fn renormalise(&self, row: &mut [f64], place: impl Fn() -> String) -> Result<()> {
        for (index, &entry) in row.iter().enumerate() {
            probability(entry, || format!("{}, {}", place(), self.label(index)))?;
        }
        total(normalise(row), place)
    }
}

pub fn shape(name: &str, array: &[f64], axes: &[&Axis]) -> Result<()> {
    let expected = axes.iter().fold(1_usize, |product, axis| product.saturating_mul(axis.count));
    if array.len() != expected {
        let sides: Vec<_> = axes.iter().map(|axis| format!("{} {}s", axis.count, axis.noun)).collect();
        refuse!("{name} must have {expected} entries ({}), not {}", sides.join(" × "), array.len());
    }
    Ok(())
}

pub fn probability(value: f64, place: impl Fn() -> String) -> Result<()> {
    if !(value.is_finite() && value >= 0.0) {
        refuse!("{}: the probability is {value:?}, and must be finite and not negative", place());
    }
    Ok(())
}

pub fn total(sum: f64, place: impl Fn() -> String) -> Result<()> {
    if (sum - 1.0).abs() > SUM_TOLERANCE {
        refuse!("{}: the probabilities sum to {}, not 1", place(), sum as f32 + 0.0);
    }
    Ok(())
}

pub fn reward(value: f64, place: impl Fn() -> String) -> Result<()> {
    if !(-MAX_REWARD..=MAX_REWARD).contains(&value) {
        refuse!("{}: the reward is {value:?}, and must be finite and within ±{MAX_REWARD:e}", place());
    }
    Ok(())
}

/// A count that was written as any kind of number.
pub fn whole(name: &str, value: f64) -> Result<usize> {
    if value.fract() != 0.0 || !(0.0..=2_f64.powi(53)).contains(&value) {
        refuse!("`{name}` must be a whole number from 0 to 2^53, not {value:?}");
    }
    Ok(value as usize)
}

pub fn discount(gamma: f64, horizon: Option<usize>, n_states: usize) -> Result<()> {
    // An evaluation keeps V for every step.
    let longest = (100_000_000 / n_states).min(1_000_000);
    match horizon {
        _ if !(0.0..=1.0).contains(&gamma) => refuse!("gamma must be from 0 to 1, not {gamma:?}"),
        None if gamma == 1.0 => {
            refuse!("gamma = 1 needs a horizon, or returns could be infinite: set one, or lower gamma")
        }
        Some(steps) if !(1..=longest).contains(&steps) => {
            refuse!("with {n_states} states the horizon must be from 1 to {longest}, not {steps}")
        }
        _ => Ok(()),
    }
}
