//! Measuring observations from an origin, where `f32` would lose small differences on a large offset.
//!
//! The origin is taken off in the observation's own type. Everything after that, the normaliser too, sees only the rest.

use surefoot_env::{Dtype, Space};
use surefoot_nn::RowsRef;

use super::Policy;

/// An element gets an origin if the middle half of its values lies within this share of their median.
const NARROW: f32 = 1e-4;
/// What is left after one move is far from zero only if it exceeds this.
const LARGE_REST: f32 = 4096.0;

impl Policy {
    /// What is taken from each element of an observation before it becomes an `f32`; empty if nothing is.
    pub fn origin(&self) -> &[f64] {
        &self.origin
    }

    /// The same for one of the environment's own observations.
    pub fn frame_origin(&self) -> &[f64] {
        &self.frame_origin
    }

    /// Sets the [`Policy::frame_origin`], which is empty or as wide as a frame.
    pub(super) fn set_origin(&mut self, frame: Vec<f64>) {
        let frames = self.description.frame_stack.unwrap_or(1);
        let leaves = if frame.is_empty() { Vec::new() } else { self.frame_space().leaf_spans() };
        let stack: Vec<f64> = leaves.into_iter().flat_map(|(_, span)| frame[span].repeat(frames)).collect();
        (self.frame_origin, self.origin) = (frame.into(), stack.into());
    }

    /// Moves the origin to the median of each element whose `stored` values `f32` can hardly tell apart, and says if any moved.
    pub(crate) fn move_origin(&mut self, stored: RowsRef) -> bool {
        let (frames, leaves) = (self.description.frame_stack.unwrap_or(1), self.frame_space().leaf_spans());
        if stored.count() == 0 || !leaves.iter().any(|(leaf, _)| is_finer_than_f32(leaf)) {
            return false;
        }
        let (raw, mut origin) = (self.encoder.raw(stored), self.frame_origin().to_vec());
        origin.resize(self.frame_space().width(), 0.0);
        let before = origin.clone();
        for (leaf, span) in leaves.into_iter().filter(|(leaf, _)| is_finer_than_f32(leaf)) {
            for index in span.clone() {
                let newest = (frames - 1) * span.end + index;
                if self.observed_mask.as_ref().is_some_and(|mask| mask.covers(newest)) {
                    continue;
                }
                let mut values: Vec<f32> =
                    raw[newest..].iter().step_by(self.encoder.raw_width()).copied().collect();
                values.sort_unstable_by(f32::total_cmp);
                let [low, median, high] = [1, 2, 3].map(|quarters| values[quarters * values.len() / 4]);
                // Whole numbers are exact in `f32` far beyond this.
                let is_whole = !matches!(leaf, Space::Box { dtype: Dtype::Float64, .. });
                let least = if is_whole || origin[index] != 0.0 { LARGE_REST } else { 0.0 };
                if high - low < NARROW * median.abs() && median.abs() > least {
                    origin[index] += f64::from(median);
                }
            }
        }
        let has_moved = origin != before;
        if has_moved {
            self.set_origin(origin);
        }
        has_moved
    }

    /// The raw observations behind `stored` ones, as nearly as `f32` holds them.
    pub(crate) fn observations(&self, stored: RowsRef) -> Vec<f32> {
        let mut values = self.encoder.raw(stored).into_owned();
        for (value, origin) in values.iter_mut().zip(self.origin().iter().cycle()) {
            *value = (f64::from(*value) + origin) as f32;
        }
        values
    }
}

fn is_finer_than_f32(leaf: &Space) -> bool {
    use Dtype::*;
    matches!(leaf, Space::Box { dtype: Float64 | Int32 | Int64 | Uint32 | Uint64, .. })
}
