//! Running a policy on a caller's observations: checked, a tile at a time, and on all cores if there are many.

use surefoot_base::{Error, Result, cores, refuse};
use surefoot_nn::{Team, ThreadPool, wide};

use super::actor::TILE_ROWS;
use super::{Actor, MaskJoiner, Policy};

/// Multiplications that are worth waking a thread for.
const SHARED_WORK: usize = 1 << 22;

/// What observations may be given as: `f32`, `f64`, or `u8` for pixels.
pub trait Number: Copy + Sync + Into<f64> {
    /// Whether the [`Policy::origin`] has been taken off already.
    const IS_RELATIVE: bool = false;

    /// The `values` as floats, in `buffer` unless they are that already.
    fn floats<'a>(values: &'a [Self], buffer: &'a mut Vec<f32>) -> &'a [f32] {
        buffer.resize(values.len(), 0.0);
        wide::convert(values, buffer);
        buffer
    }
}

impl Number for u8 {}
impl Number for f64 {}
impl Number for f32 {
    fn floats<'a>(values: &'a [f32], _: &'a mut Vec<f32>) -> &'a [f32] {
        values
    }
}

/// An element of an observation less the [`Policy::origin`], for types that not even `f64` holds exactly.
#[derive(Clone, Copy, Debug)]
pub struct Relative(pub f32);

impl From<Relative> for f64 {
    fn from(value: Relative) -> Self {
        value.0.into()
    }
}

impl Number for Relative {
    const IS_RELATIVE: bool = true;
}

/// The threads and their memory. There are none until a batch needs them.
#[derive(Default)]
pub(super) struct InferenceThreads {
    pool: Option<ThreadPool>,
    scratches: Vec<Scratch>,
}

#[derive(Default)]
#[repr(align(128))]
pub(super) struct Scratch {
    pub actor: Actor,
    floats: Vec<f32>,
    masks: MaskJoiner,
    pub samples: Vec<f32>,
    failure: Option<Error>,
}

impl InferenceThreads {
    /// Drops the memory that was laid out for another network.
    pub fn forget(&mut self) {
        self.scratches.clear();
    }

    /// Lets `finish` turn each tile's masked outputs into its part of `results`, given the number of its first row.
    pub fn each_tile<T: Number>(
        &mut self,
        policy: &Policy,
        observations: &[T],
        masks: Option<&[bool]>,
        results: &mut [f32],
        finish: impl Fn(&mut Scratch, usize, &mut [f32]) + Sync,
    ) -> Result<()> {
        let (raw_width, layout) = (policy.encoder.raw_width(), &*policy.layout);
        let rows = observations.len() / raw_width;
        let Some(width) = results.len().checked_div(rows) else { return Ok(()) };
        let share = (rows > TILE_ROWS)
            .then(|| policy.rows_for(SHARED_WORK))
            .flatten()
            .filter(|share| rows >= 2 * share);
        let mut team = match share {
            Some(_) => self.pool.get_or_insert_with(|| ThreadPool::new(cores())).team(),
            None => Team::default(),
        };
        self.scratches.resize_with(team.size().max(self.scratches.len()), Scratch::default);
        let grain = share.unwrap_or(rows).next_multiple_of(TILE_ROWS) * width;
        team.split_with(&mut self.scratches, results, grain, |scratch, start, results| {
            let mut tiles = (start / width..).step_by(TILE_ROWS).zip(results.chunks_mut(TILE_ROWS * width));
            let outcome = tiles.try_for_each(|(first, results)| {
                let tile = &observations[first * raw_width..][..results.len() / width * raw_width];
                let tile = policy.relative(tile, &mut scratch.floats);
                policy.check_observations(tile, first)?;
                scratch.actor.compute(&mut Team::default(), policy, tile)?;
                if masks.is_some() || policy.observed_mask.is_some() {
                    for (row, outputs) in scratch.actor.outputs.chunks_mut(layout.width).enumerate() {
                        let given = masks.map(|all| &all[(first + row) * layout.logits..][..layout.logits]);
                        if let Some(mask) = scratch.masks.join(policy, &tile[row * raw_width..], given) {
                            layout.apply_mask(mask, outputs).map_err(Error::Invalid)?;
                        }
                    }
                }
                finish(scratch, first, results);
                Ok(())
            });
            scratch.failure = outcome.err();
        });
        self.scratches
            .iter_mut()
            .filter_map(|scratch| scratch.failure.take())
            .reduce(|first, _| first)
            .map_or(Ok(()), Err)
    }
}

impl Policy {
    /// Rows of `observations` as floats, measured from the origin.
    #[inline]
    pub(crate) fn relative<'a, T: Number>(
        &self,
        observations: &'a [T],
        buffer: &'a mut Vec<f32>,
    ) -> &'a [f32] {
        if T::IS_RELATIVE || self.origin().is_empty() {
            return T::floats(observations, buffer);
        }
        let pairs = observations.iter().zip(self.origin().iter().cycle());
        buffer.clear();
        buffer.extend(pairs.map(|(&value, origin)| (value.into() - origin) as f32));
        buffer
    }

    /// The number of observations in so many `values`, which the `masks` have to match.
    pub(crate) fn count_rows(&self, values: usize, masks: Option<&[bool]>) -> Result<usize> {
        let (logits, width) = (self.layout.logits, self.encoder.raw_width());
        if !values.is_multiple_of(width) {
            refuse!("an observation has {width} values, and {values} is no multiple of that");
        }
        let rows = values / width;
        if let Some(masks) = masks.filter(|masks| masks.len() != rows * logits || logits == 0) {
            refuse!("the action masks have {} entries for {rows} × {logits} discrete actions", masks.len());
        }
        Ok(rows)
    }

    /// Refuses values that no model could take, in a caller's observations from number `first` on.
    pub(crate) fn check_observations(&self, observations: &[f32], first: usize) -> Result<()> {
        match self.encoder.find_fault(observations) {
            Some((row, fault)) => refuse!("in observation {}, {fault}", first + row),
            None => Ok(()),
        }
    }
}
