//! From the policy's samples, for which every bounded range is [−1, 1], to actions in the user's units.

use surefoot_env::{Element, Space};

/// A bound this far out is a stand-in for infinity, and says nothing about the size of useful actions.
const FAR: f32 = 1e30;

/// Whether a range is finite enough to scale by.
pub(crate) fn is_bounded(low: f32, high: f32) -> bool {
    low > -FAR && high < FAR
}

/// action = clip(`centre` + `radius`·sample). A choice has centre 0 and radius 1.
#[derive(Clone, Copy, Debug)]
struct Bound {
    centre: f32,
    radius: f32,
    low: f32,
    high: f32,
    whole: bool,
}

/// The bounds of each element of an action.
#[derive(Clone, Debug)]
pub(crate) struct Bounds(Vec<Bound>);

impl Bounds {
    pub fn new(space: &Space) -> Self {
        let bound = |element| match element {
            Element::Choice(count) => {
                Bound { centre: 0.0, radius: 1.0, low: 0.0, high: (count - 1) as f32, whole: false }
            }
            Element::Real { low, high, whole } if is_bounded(low, high) && low < high => {
                Bound { centre: low.midpoint(high), radius: 0.5 * high - 0.5 * low, low, high, whole }
            }
            Element::Real { low, high, whole } => {
                Bound { centre: 0.0_f32.max(low + 1.0).min(high - 1.0), radius: 1.0, low, high, whole }
            }
        };
        Self(space.elements().into_iter().map(bound).collect())
    }

    /// Writes the actions that environments get for rows of `samples`.
    #[inline]
    pub fn ready(&self, samples: &[f32], actions: &mut [f32]) {
        let width = self.0.len();
        for (actions, samples) in actions.chunks_exact_mut(width).zip(samples.chunks_exact(width)) {
            for ((action, sample), bound) in actions.iter_mut().zip(samples).zip(&self.0) {
                // Unlike `max` and `min`, each of these is one instruction.
                let value = bound.centre + bound.radius * sample;
                let value = if value > bound.low { value } else { bound.low };
                *action = if value < bound.high { value } else { bound.high };
            }
        }
        if self.0.iter().any(|bound| bound.whole) {
            let whole = actions.iter_mut().zip(self.0.iter().cycle()).filter(|(_, bound)| bound.whole);
            whole.for_each(|(action, _)| *action = action.round());
        }
    }

    /// Rows of `samples` in the user's units, not clipped.
    pub fn unclipped(&self, samples: &[f32]) -> Vec<f32> {
        samples
            .iter()
            .zip(self.0.iter().cycle())
            .map(|(sample, bound)| bound.centre + bound.radius * sample)
            .collect()
    }

    /// The centres and the radii of the elements in `span`.
    pub fn scaling(&self, span: std::ops::Range<usize>) -> [Vec<f32>; 2] {
        self.0[span].iter().map(|bound| (bound.centre, bound.radius)).collect::<(Vec<_>, Vec<_>)>().into()
    }

    /// The inverse of [`Bounds::unclipped`].
    pub fn samples(&self, actions: &[f32]) -> Vec<f32> {
        actions
            .iter()
            .zip(self.0.iter().cycle())
            .map(|(action, bound)| (action - bound.centre) / bound.radius)
            .collect()
    }

    /// What a sample's log-density exceeds its action's by.
    pub fn log_volume(&self) -> f32 {
        self.0.iter().map(|bound| bound.radius.ln()).sum()
    }

    /// The sample that gives the same action and lies within the bounds.
    pub fn effective(&self, slot: usize, sample: f32) -> f32 {
        let Bound { centre, radius, low, high, .. } = self.0[slot];
        sample.clamp((low - centre) / radius, (high - centre) / radius)
    }
}
