//! A rollout on its way between processes. Observations are most of it, and stacked frames are mostly repeats.

use bytemuck::Pod;
use serde::{Deserialize, Serialize};
use surefoot_nn::RowWidth;

use super::rollout::Rollout;
use crate::policy::Policy;

#[derive(Serialize, Deserialize)]
pub(super) struct PackedRollout {
    /// Everything but the observations.
    rest: Rollout,
    pixels: Stacks<u8>,
    floats: Stacks<f32>,
}

impl PackedRollout {
    /// Of one rollout for each environment.
    pub fn new(rollouts: &mut [Rollout], policy: &Policy) -> Self {
        let (width, frames) = (policy.encoder.stored_width(), policy.description.frame_stack.unwrap_or(1));
        let mut packed = Self {
            rest: Rollout::default(),
            pixels: Stacks::new(width.pixels, frames),
            floats: Stacks::new(width.floats, frames),
        };
        for rollout in rollouts {
            let observations = std::mem::take(&mut rollout.observations);
            packed.rest.append(rollout);
            packed.pixels.add(&observations.pixels);
            packed.floats.add(&observations.floats);
            rollout.observations = observations;
        }
        packed
    }

    /// Adds its steps after those of `rollout`.
    pub fn append_to(&self, rollout: &mut Rollout) {
        rollout.append(&self.rest);
        rollout.observations.width = RowWidth { pixels: self.pixels.width, floats: self.floats.width };
        self.pixels.append_to(&mut rollout.observations.pixels);
        self.floats.append_to(&mut rollout.observations.floats);
    }
}

/// Rows of stacked frames. Of a row that continues the one before, it holds only the newest frame.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Stacks<T: Pod> {
    width: usize,
    frame_width: usize,
    continues: Vec<bool>,
    #[serde(with = "surefoot_nn::as_bytes")]
    values: Vec<T>,
}

impl<T: Pod> Stacks<T> {
    fn new(width: usize, frames: usize) -> Self {
        Self { width, frame_width: width / frames, continues: Vec::new(), values: Vec::new() }
    }

    fn add(&mut self, rows: &[T]) {
        if self.frame_width == self.width {
            return self.values.extend_from_slice(rows);
        }
        let (kept, mut previous) = (self.width - self.frame_width, None);
        // As bytes, so that −0 is not taken for 0.
        let bytes = bytemuck::cast_slice::<T, u8>;
        for row in rows.chunks_exact(self.width) {
            let continues = previous
                .replace(row)
                .is_some_and(|previous: &[T]| bytes(&previous[self.frame_width..]) == bytes(&row[..kept]));
            self.continues.push(continues);
            self.values.extend_from_slice(if continues { &row[kept..] } else { row });
        }
    }

    fn append_to(&self, rows: &mut Vec<T>) {
        let mut rest = &self.values[..];
        for &continues in &self.continues {
            if continues {
                rows.extend_from_within(rows.len() + self.frame_width - self.width..);
            }
            let (sent, later) = rest.split_at(if continues { self.frame_width } else { self.width });
            rows.extend_from_slice(sent);
            rest = later;
        }
        rows.extend_from_slice(rest);
    }
}
