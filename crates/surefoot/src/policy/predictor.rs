//! Using a trained policy.

use surefoot_env::Rng;
use surefoot_env::random::{self, RngExt};
use surefoot_nn::{Team, ThreadPool, wide};

use super::actor::TILE_ROWS;
use super::{Actor, Encoder, Policy, is_forbidden};
use crate::error::{Error, Result, refuse};
use crate::settings::cores;
use crate::streams::Stream;

/// Multiplications that are worth waking a thread for.
const SHARED_WORK: usize = 1 << 22;

/// What observations may be given as: `f32`, `f64`, or `u8` for pixels.
pub trait Number: Copy + Sync + Into<f64> {
    /// The `values` as floats, in `buffer` unless they are that already.
    fn floats<'a>(values: &'a [Self], buffer: &'a mut Vec<f32>) -> &'a [f32] {
        buffer.resize(values.len(), 0.0);
        let pairs = buffer.iter_mut().zip(values);
        wide::run(
            values.len(),
            #[inline(always)]
            || pairs.for_each(|(float, &value)| *float = value.into() as f32),
        );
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

/// A policy with the buffers and the random stream to act. It allocates only for a larger batch than it has seen.
///
/// Observations and actions are flat (see [`Space`](surefoot_env::Space)), one row or many. A large batch
/// is shared among the cores, which changes no result.
pub struct Predictor {
    policy: Policy,
    rng: Rng,
    staff: Staff,
    actions: Vec<f32>,
}

/// The threads and their memory. There are none until a batch needs them.
#[derive(Default)]
struct Staff {
    pool: Option<ThreadPool>,
    workers: Vec<Worker>,
}

#[derive(Default)]
#[repr(align(128))]
struct Worker {
    actor: Actor,
    floats: Vec<f32>,
    samples: Vec<f32>,
    failure: Option<Error>,
}

impl Clone for Predictor {
    fn clone(&self) -> Self {
        Self { rng: self.rng.clone(), ..Self::new(self.policy.clone()) }
    }
}

impl Predictor {
    /// A predictor whose random stream follows from the seed that `policy` was trained with.
    pub fn new(policy: Policy) -> Self {
        let rng = random::stream(Stream::Prediction.seed(policy.description.seed));
        Self { policy, rng, staff: Staff::default(), actions: Vec::new() }
    }

    /// The policy.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Goes on with a later version of the same policy.
    pub fn follow(&mut self, policy: &Policy) {
        if policy.description != self.policy.description {
            self.staff.workers.clear();
        }
        self.policy.clone_from(policy);
    }

    /// The actions for `observations`, ready for an environment: the most likely ones, or samples.
    ///
    /// `masks` has, for each row, a flag per discrete action that says whether it is allowed.
    pub fn predict<T: Number>(
        &mut self,
        observations: &[T],
        masks: Option<&[bool]>,
        deterministic: bool,
    ) -> Result<&[f32]> {
        let (policy, family) = (&self.policy, &*self.policy.family);
        self.actions.resize(policy.count_rows(observations.len(), masks)? * family.action_width, 0.0);
        let seed = (!deterministic).then(|| self.rng.random());
        self.staff.each_tile(policy, observations, masks, &mut self.actions, |worker, first, actions| {
            let Worker { actor: Actor { outputs, distributions, .. }, samples, .. } = worker;
            samples.resize(actions.len(), 0.0);
            let rows = samples.chunks_exact_mut(family.action_width).enumerate();
            if let Some(seed) = seed {
                let mut rng = random::stream(random::derive(seed, first as u64));
                distributions.set(family, outputs);
                rows.for_each(|(row, sample)| distributions.row(family, row).sample(&mut rng, sample));
            } else {
                rows.for_each(|(row, sample)| family.layout().mode(&outputs[row * family.width..], sample));
            }
            policy.bounds.ready(samples, actions);
        })?;
        Ok(&self.actions)
    }

    /// The log-probability of each row of `actions`. For real elements it is the density of the unclipped sample.
    pub fn log_prob(
        &mut self,
        observations: &[f32],
        actions: &[f32],
        masks: Option<&[bool]>,
    ) -> Result<Vec<f32>> {
        let (policy, family) = (&self.policy, &*self.policy.family);
        let (rows, width) = (policy.count_rows(observations.len(), masks)?, family.action_width);
        if actions.len() != rows * width {
            refuse!("there are {rows} observations but {} actions", actions.len() / width);
        }
        if let Some((row, fault)) = Encoder::dense(policy.action_space()).find_fault(actions) {
            refuse!("in action {row}, {fault}");
        }
        let (samples, log_volume) = (policy.bounds.samples(actions), policy.bounds.log_volume());
        let mut log_probs = vec![0.0; rows];
        self.staff.each_tile(
            policy,
            observations,
            masks,
            &mut log_probs,
            |Worker { actor, .. }, first, log_probs| {
                actor.distributions.set(family, &actor.outputs);
                for (row, result) in log_probs.iter_mut().enumerate() {
                    let log_prob =
                        actor.distributions.row(family, row).log_prob(&samples[(first + row) * width..]);
                    *result = if is_forbidden(log_prob) { f32::NEG_INFINITY } else { log_prob - log_volume };
                }
            },
        )?;
        Ok(log_probs)
    }
}

impl Staff {
    /// Lets `finish` turn each tile's masked outputs into its part of `results`, given the number of its first row.
    fn each_tile<T: Number>(
        &mut self,
        policy: &Policy,
        observations: &[T],
        masks: Option<&[bool]>,
        results: &mut [f32],
        finish: impl Fn(&mut Worker, usize, &mut [f32]) + Sync,
    ) -> Result<()> {
        let (raw_width, family) = (policy.encoder.raw_width(), &*policy.family);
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
        self.workers.resize_with(team.size().max(self.workers.len()), Worker::default);
        let grain = share.unwrap_or(rows).next_multiple_of(TILE_ROWS) * width;
        team.split_with(&mut self.workers, results, grain, |worker, start, results| {
            let mut tiles = (start / width..).step_by(TILE_ROWS).zip(results.chunks_mut(TILE_ROWS * width));
            let outcome = tiles.try_for_each(|(first, results)| {
                let tile = &observations[first * raw_width..][..results.len() / width * raw_width];
                let tile = T::floats(tile, &mut worker.floats);
                policy.check_observations(tile, first)?;
                worker.actor.compute(&mut Team::default(), policy, tile)?;
                if let Some(masks) = masks {
                    let outputs = worker.actor.outputs.chunks_mut(family.width);
                    for (mask, outputs) in masks[first * family.logits..].chunks(family.logits).zip(outputs) {
                        family.apply_mask(mask, outputs).map_err(Error::Invalid)?;
                    }
                }
                finish(worker, first, results);
                Ok(())
            });
            worker.failure = outcome.err();
        });
        self.workers
            .iter_mut()
            .filter_map(|worker| worker.failure.take())
            .reduce(|first, _| first)
            .map_or(Ok(()), Err)
    }
}

impl Policy {
    /// The number of observations in so many `values`, which the `masks` have to match.
    pub(crate) fn count_rows(&self, values: usize, masks: Option<&[bool]>) -> Result<usize> {
        let (logits, width) = (self.family.logits, self.encoder.raw_width());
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
