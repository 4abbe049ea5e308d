//! Showing a policy the last few observations at once.

use std::ops::Range;

use crate::space::Space;

/// Keeps the last frames, oldest first, along a new first axis of every array, as Gymnasium's
/// `FrameStackObservation` does. An episode starts with copies of its first frame.
#[derive(Clone, Debug)]
pub struct FrameStack {
    frames: usize,
    /// Where each array lies in a flat frame.
    leaves: Vec<Range<usize>>,
    space: Space,
}

impl FrameStack {
    /// A stack of `frames` observations from `space`, or the reason why it would be too large.
    pub fn new(space: &Space, frames: usize) -> Result<Self, String> {
        if !(1..=Space::MAX_WIDTH).contains(&space.width().saturating_mul(frames)) {
            return Err(format!("a stack of {frames} frames must have 1 to {} elements", Space::MAX_WIDTH));
        }
        let leaves = space.leaf_spans().into_iter().map(|(_, span)| span).collect();
        Ok(Self { frames, leaves, space: stacked(space, frames) })
    }

    /// The space of stacks.
    pub fn space(&self) -> &Space {
        &self.space
    }

    /// The floats in a flat frame.
    pub fn frame_width(&self) -> usize {
        self.leaves.last().map_or(0, |last| last.end)
    }

    /// Writes the `stack` that ends with `frame`. Without a `previous` one, it is the first of an episode.
    pub fn push(&self, previous: Option<&[f32]>, frame: &[f32], stack: &mut [f32]) {
        for leaf in self.leaves.iter().filter(|leaf| !leaf.is_empty()) {
            let span = self.frames * leaf.start..self.frames * leaf.end;
            let (older, newest) = stack[span.clone()].split_at_mut(span.len() - leaf.len());
            newest.copy_from_slice(&frame[leaf.clone()]);
            match previous {
                Some(previous) => older.copy_from_slice(&previous[span.start + leaf.len()..span.end]),
                None => older.chunks_mut(leaf.len()).for_each(|older| older.copy_from_slice(newest)),
            }
        }
    }
}

fn stacked(space: &Space, frames: usize) -> Space {
    let shape = [&[frames], space.shape()].concat();
    match space {
        Space::Box { low, high, dtype, .. } => {
            let [low, high] = [low, high].map(|all| all.repeat(if all.len() == 1 { 1 } else { frames }));
            Space::Box { shape, low, high, dtype: *dtype }
        }
        &Space::Discrete { n, start, dtype } => {
            Space::MultiDiscrete { shape, nvec: vec![n; frames], start: vec![start; frames], dtype }
        }
        Space::MultiDiscrete { nvec, start, dtype, .. } => Space::MultiDiscrete {
            shape,
            nvec: nvec.repeat(frames),
            start: start.repeat(frames),
            dtype: *dtype,
        },
        Space::MultiBinary { .. } => Space::MultiBinary { shape },
        Space::Tuple(parts) => Space::Tuple(parts.iter().map(|part| stacked(part, frames)).collect()),
        Space::Dict(parts) => {
            Space::Dict(parts.iter().map(|(key, part)| (key.clone(), stacked(part, frames))).collect())
        }
    }
}
