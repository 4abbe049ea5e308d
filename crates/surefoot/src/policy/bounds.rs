//! From the policy's samples, for which every working range is [−1, 1], to actions in the user's units.

use std::collections::BTreeMap;

use surefoot_env::{Element, Space};

/// A bound this far out is a stand-in for infinity, and says nothing about the size of useful actions.
const FAR: f32 = 1e30;

/// From this radius on, bounds may be placeholders. A working range replaces them if it is this many times smaller.
const WIDE: f32 = 4.0;

/// Whether a range is finite enough to scale by.
pub(crate) fn is_bounded(low: f32, high: f32) -> bool {
    low > -FAR && high < FAR
}

/// action = clip(`centre` + `radius`·sample). A choice has centre 0 and radius 1.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Bound {
    centre: f32,
    radius: f32,
    low: f32,
    high: f32,
    whole: bool,
}

/// The bounds of each element of an action.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Bounds {
    all: Vec<Bound>,
    /// Whether the working ranges have been fitted to the task, and do not follow from the space alone.
    is_fitted: bool,
}

impl Bound {
    /// The allowed action that is nearest to zero.
    fn rest(self) -> f32 {
        0.0_f32.clamp(self.low, self.high)
    }

    fn is_doubtful(self) -> bool {
        !self.whole && (self.radius >= WIDE || !is_bounded(self.low, self.high))
    }
}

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
        Self { all: space.elements().into_iter().map(bound).collect(), is_fitted: false }
    }

    pub fn is_fitted(&self) -> bool {
        self.is_fitted
    }

    /// The elements whose bounds are wide or missing, in groups with the same bounds.
    pub fn doubtful_groups(&self) -> Vec<Vec<usize>> {
        let mut groups = BTreeMap::<_, Vec<usize>>::new();
        for (slot, bound) in self.all.iter().enumerate().filter(|(_, bound)| bound.is_doubtful()) {
            groups.entry([bound.low, bound.high].map(f32::to_bits)).or_default().push(slot);
        }
        groups.into_values().collect()
    }

    /// How far from rest the action in `slot` can be, if it is bounded.
    pub fn reach(&self, slot: usize) -> Option<f32> {
        let bound @ Bound { low, high, .. } = self.all[slot];
        is_bounded(low, high).then(|| (high - bound.rest()).max(bound.rest() - low))
    }

    /// Whether the action in `slot` rests at one of its bounds.
    pub fn is_one_sided(&self, slot: usize) -> bool {
        let bound = self.all[slot];
        [bound.low, bound.high].contains(&bound.rest())
    }

    /// These bounds, with each sample in `slots` as its action's distance from rest.
    pub fn unscaled(&self, slots: &[usize]) -> Self {
        let mut all = self.all.clone();
        slots
            .iter()
            .for_each(|&slot| all[slot] = Bound { centre: all[slot].rest(), radius: 1.0, ..all[slot] });
        Self { all, is_fitted: true }
    }

    /// Makes the working range of `slots` that within `size` of rest, if it is far from the present one.
    pub fn fit(&mut self, slots: &[usize], size: Option<f32>) {
        self.is_fitted = true;
        let Some(size) = size else { return };
        for &slot in slots {
            let bound = &mut self.all[slot];
            let (low, high) = (bound.low.max(bound.rest() - size), bound.high.min(bound.rest() + size));
            let radius = 0.5 * high - 0.5 * low;
            if radius > 0.0 && !(bound.radius / WIDE..2.0 * bound.radius).contains(&radius) {
                (bound.centre, bound.radius) = (low.midpoint(high), radius);
            }
        }
    }

    /// The bounds of `space` with this [`Bounds::scaling`], if it is one.
    pub fn fitted(space: &Space, [centres, radii]: [Vec<f32>; 2]) -> Option<Self> {
        let scale = |((bound, element), (centre, radius)): ((Bound, Element), (f32, f32))| match element {
            Element::Choice(_) => Some(bound),
            Element::Real { .. } => (radius > 0.0).then_some(Bound { centre, radius, ..bound }),
        };
        let bounds = Self::new(space).all.into_iter().zip(space.elements());
        let all = bounds.zip(centres.into_iter().zip(radii)).map(scale).collect::<Option<_>>()?;
        Some(Self { all, is_fitted: true })
    }

    /// Writes the actions that environments get for rows of `samples`.
    #[inline]
    pub fn ready(&self, samples: &[f32], actions: &mut [f32]) {
        let width = self.all.len();
        for (actions, samples) in actions.chunks_exact_mut(width).zip(samples.chunks_exact(width)) {
            for ((action, sample), bound) in actions.iter_mut().zip(samples).zip(&self.all) {
                // Unlike `max` and `min`, each of these is one instruction.
                let value = bound.centre + bound.radius * sample;
                let value = if value > bound.low { value } else { bound.low };
                *action = if value < bound.high { value } else { bound.high };
            }
        }
        if self.all.iter().any(|bound| bound.whole) {
            let whole = actions.iter_mut().zip(self.all.iter().cycle()).filter(|(_, bound)| bound.whole);
            whole.for_each(|(action, _)| *action = action.round());
        }
    }

    /// Rows of `samples` in the user's units, not clipped.
    pub fn unclipped(&self, samples: &[f32]) -> Vec<f32> {
        samples
            .iter()
            .zip(self.all.iter().cycle())
            .map(|(sample, bound)| bound.centre + bound.radius * sample)
            .collect()
    }

    /// The centres and the radii of the elements in `span`.
    pub fn scaling(&self, span: std::ops::Range<usize>) -> [Vec<f32>; 2] {
        self.all[span].iter().map(|bound| (bound.centre, bound.radius)).collect::<(Vec<_>, Vec<_>)>().into()
    }

    /// The inverse of [`Bounds::unclipped`].
    pub fn samples(&self, actions: &[f32]) -> Vec<f32> {
        actions
            .iter()
            .zip(self.all.iter().cycle())
            .map(|(action, bound)| (action - bound.centre) / bound.radius)
            .collect()
    }

    /// What a sample's log-density exceeds its action's by.
    pub fn log_volume(&self) -> f32 {
        self.all.iter().map(|bound| bound.radius.ln()).sum()
    }

    /// The sample that gives the same action and lies within the bounds.
    pub fn effective(&self, slot: usize, sample: f32) -> f32 {
        let Bound { centre, radius, low, high, .. } = self.all[slot];
        sample.clamp((low - centre) / radius, (high - centre) / radius)
    }
}
