//! How a model's outputs describe an action.
//!
//! A model's row of outputs is the logits of every choice, the means, the value if the critic shares the
//! network, and the log standard deviations.
//! A flag is a choice of two. A forbidden action has the logit [`FORBIDDEN`], which makes its probability
//! and every gradient exactly zero, so the mask needs no further attention anywhere.

use std::ops::Range;

use surefoot_env::{Element, Space};
use surefoot_nn::wide;

/// Finite, so that zero times it is zero.
pub(crate) const FORBIDDEN: f32 = -1e30;

#[inline]
pub(crate) fn is_forbidden(logit: f32) -> bool {
    logit < 0.5 * FORBIDDEN
}

/// Which outputs describe which element of an action.
#[derive(Clone, Debug)]
pub(crate) struct ActionLayout {
    /// The element, and its logits.
    pub(super) choices: Vec<(usize, Range<usize>)>,
    /// The element of each Gaussian.
    reals: Vec<usize>,
    pub logits: usize,
    /// Outputs in a row.
    pub width: usize,
    pub action_width: usize,
}

/// A [`ActionLayout`] by value, so that the compiler can see what is constant about it.
#[derive(Clone, Copy)]
pub(crate) struct LayoutRef<'a> {
    pub(super) choices: &'a [(usize, Range<usize>)],
    pub(super) reals: &'a [usize],
    pub(super) logits: usize,
    pub width: usize,
}

impl LayoutRef<'_> {
    #[inline(always)]
    pub fn action_width(self) -> usize {
        self.choices.len() + self.reals.len()
    }

    /// Writes the most likely action for a row of outputs.
    #[inline(always)]
    pub fn mode(self, outputs: &[f32], action: &mut [f32]) {
        if self.choices.is_empty() {
            return surefoot_nn::vector::copy(action, &outputs[..action.len()]);
        }
        for (slot, range) in self.choices {
            action[*slot] = wide::argmax(&outputs[range.clone()]) as f32;
        }
        self.reals.iter().zip(&outputs[self.logits..]).for_each(|(&slot, &mean)| action[slot] = mean);
    }
}

impl ActionLayout {
    pub fn new(space: &Space) -> Self {
        let (mut choices, mut reals, mut logits) = (Vec::new(), Vec::new(), 0);
        for (slot, element) in space.elements().into_iter().enumerate() {
            match element {
                Element::Real { .. } => reals.push(slot),
                Element::Choice(count) => {
                    choices.push((slot, logits..logits + count));
                    logits += count;
                }
            }
        }
        Self { width: logits + 2 * reals.len(), action_width: space.width(), choices, reals, logits }
    }

    /// The same with room for a value.
    pub fn with_value(self) -> Self {
        Self { width: self.width + 1, ..self }
    }

    /// Where the value is, if there is room for one.
    pub fn value_column(&self) -> usize {
        self.logits + self.reals.len()
    }

    #[inline(always)]
    pub fn view(&self) -> LayoutRef<'_> {
        LayoutRef { choices: &self.choices, reals: &self.reals, logits: self.logits, width: self.width }
    }

    /// Calls `work` with the layout, compiled apart for the smallest spaces, where loops cost more than their bodies.
    #[inline(always)]
    pub fn specialize<T>(&self, work: impl FnOnce(LayoutRef) -> T) -> T {
        match (&self.choices[..], self.reals.len()) {
            ([], 1) if self.width == 2 => work(LayoutRef { choices: &[], reals: &[0], logits: 0, width: 2 }),
            ([_], 0) if self.width == self.logits => work(LayoutRef {
                choices: &[(0, 0..self.logits)],
                reals: &[],
                logits: self.logits,
                width: self.logits,
            }),
            _ => work(self.view()),
        }
    }

    pub fn gaussians(&self) -> usize {
        self.reals.len()
    }

    /// The number of actions, if an action is one choice and nothing else.
    pub fn single_choice(&self) -> Option<usize> {
        (self.action_width == 1 && self.reals.is_empty()).then_some(self.logits)
    }

    /// Forbids, in a row of outputs, what `mask` does not allow.
    pub fn apply_mask(&self, mask: &[bool], outputs: &mut [f32]) -> Result<(), String> {
        if mask.len() != self.logits {
            return Err(format!(
                "the action mask has {} entries for {} discrete actions",
                mask.len(),
                self.logits
            ));
        }
        if let Some((slot, _)) = self.choices.iter().find(|(_, logits)| !mask[logits.clone()].contains(&true))
        {
            let place = if self.action_width > 1 { format!(" for element {slot}") } else { String::new() };
            return Err(format!("the action mask is empty: it allows no action{place}"));
        }
        outputs
            .iter_mut()
            .zip(mask)
            .for_each(|(logit, &allowed)| *logit = if allowed { *logit } else { FORBIDDEN });
        Ok(())
    }
}
