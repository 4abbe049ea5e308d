//! A model's passes over whole batches, on many threads.
//!
//! A batch is cut into shards by its size alone, each shard sums its own tiles in order, and the shards are
//! added in order. So the number of threads changes no bit of any result.

use crate::buffer::Buffer;
use crate::kernel::vector;
use crate::model::{Granularity, Model, Tape, Workspace};
use crate::rows::RowsRef;
use crate::team::Team;

const MAX_SHARDS: usize = 32;
/// The memory for all shards' gradients, and again for the activations kept between metric products.
const BUDGET_BYTES: usize = 256 << 20;
/// Floats that are worth a thread of their own when gradients are added.
const SUM_GRAIN: usize = 1 << 15;

/// The number of shards for `rows`: a power of two, which divides evenly among the usual numbers of threads.
fn shard_count(model: &dyn Model, rows: usize) -> usize {
    let Granularity { shard_rows, pair_rows, .. } = model.granularity();
    let affordable = (BUDGET_BYTES / size_of_val(model.parameters()).max(1)).clamp(1, MAX_SHARDS);
    1 << (rows / shard_rows).max(1 + usize::from(rows >= pair_rows)).min(affordable).ilog2()
}

/// Some rows of a matrix of inputs.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    /// All rows.
    pub inputs: RowsRef<'a>,
    /// The rows to use.
    pub rows: &'a [u32],
}

/// A few rows of a batch, as an objective sees them.
pub struct Tile<'a> {
    /// The rows' indices.
    pub rows: &'a [u32],
    /// The model's outputs for those rows.
    pub outputs: &'a [f32],
    /// Where the objective's gradient in those outputs goes.
    pub cotangent: &'a mut [f32],
}

/// Aligned so that two threads never write to one cache line.
#[derive(Clone, Default)]
#[repr(align(128))]
struct Shard<Scratch> {
    /// One tape per tile while they are kept; otherwise only the first is used.
    tapes: Vec<Tape>,
    workspace: Workspace,
    outputs: Buffer,
    cotangent: Buffer,
    gradient: Buffer,
    awaits_sum: bool,
    /// What the first shard lends to those that follow it on its thread.
    spare_gradient: Buffer,
    scratch: Scratch,
    totals: [f64; 2],
}

impl<Scratch> Shard<Scratch> {
    fn forward(&mut self, model: &dyn Model, inputs: RowsRef, rows: &[u32], tape: usize) {
        if self.tapes.len() <= tape {
            self.tapes.resize_with(tape + 1, Tape::default);
        }
        let outputs = self.outputs.grow(rows.len() * model.outputs());
        model.forward(inputs, rows, &mut self.tapes[tape], &mut self.workspace, outputs);
    }

    fn tile<'a>(&'a mut self, model: &dyn Model, rows: &'a [u32]) -> (&'a mut Scratch, Tile<'a>) {
        let len = rows.len() * model.outputs();
        (&mut self.scratch, Tile { rows, outputs: &self.outputs[..len], cotangent: self.cotangent.grow(len) })
    }

    fn evaluate(
        &mut self,
        model: &dyn Model,
        inputs: RowsRef,
        rows: &[u32],
        objective: impl Fn(&mut Scratch, Tile) -> [f64; 2],
    ) {
        self.forward(model, inputs, rows, 0);
        let (scratch, tile) = self.tile(model, rows);
        let totals = objective(scratch, tile);
        self.add(totals);
    }

    fn backward(&mut self, model: &dyn Model, rows: &[u32], tape: usize) {
        let cotangent = &self.cotangent[..rows.len() * model.outputs()];
        model.backward(&self.tapes[tape], &mut self.workspace, cotangent, &mut self.gradient);
    }

    fn add(&mut self, totals: [f64; 2]) {
        self.totals = [self.totals[0] + totals[0], self.totals[1] + totals[1]];
    }
}

/// The buffers for passes of one model. `Scratch` is memory for the objective, one per shard.
///
/// An objective returns two numbers per tile, such as a loss and a diagnostic, and the pass returns their sums.
#[derive(Default)]
#[repr(align(128))]
pub struct Passes<Scratch = ()> {
    shards: Vec<Shard<Scratch>>,
    /// How many tapes each shard holds from [`Passes::linearize`].
    kept_tiles: usize,
}

impl Passes {
    /// Whether a batch of `rows` is too small to be shared among threads.
    pub fn is_serial(model: &dyn Model, rows: usize) -> bool {
        shard_count(model, rows) == 1
    }

    /// Writes the outputs for every row of `inputs`.
    pub fn outputs(team: &mut Team, model: &dyn Model, inputs: RowsRef, outputs: &mut [f32]) {
        let (width, grain) = (model.outputs(), model.granularity());
        let share = grain.pair_rows.div_ceil(2).saturating_mul(width);
        team.split(outputs, share, |start, outputs| {
            let (mut tape, mut workspace) = (Tape::default(), Workspace::default());
            let rows: Vec<u32> =
                (start / width..(start + outputs.len()) / width).map(|row| row as u32).collect();
            for (rows, outputs) in
                rows.chunks(grain.tile_rows).zip(outputs.chunks_mut(grain.tile_rows * width))
            {
                model.forward(inputs, rows, &mut tape, &mut workspace, outputs);
            }
        });
    }
}

impl<Scratch: Default + Send> Passes<Scratch> {
    /// Sums `objective` over the batch, with forward passes only.
    pub fn measure(
        &mut self,
        team: &mut Team,
        model: &dyn Model,
        batch: Selection,
        objective: impl Fn(&mut Scratch, Tile) -> [f64; 2] + Sync,
    ) -> [f64; 2] {
        self.kept_tiles = 0;
        self.each_tile(team, model, batch, false, |shard, _, rows| {
            shard.evaluate(model, batch.inputs, rows, &objective);
        })
    }

    /// Sums `objective` over the batch, and leaves its gradient in [`Passes::gradient`].
    pub fn differentiate(
        &mut self,
        team: &mut Team,
        model: &dyn Model,
        batch: Selection,
        objective: impl Fn(&mut Scratch, Tile) -> [f64; 2] + Sync,
    ) -> [f64; 2] {
        self.kept_tiles = 0;
        self.each_tile(team, model, batch, true, |shard, _, rows| {
            shard.evaluate(model, batch.inputs, rows, &objective);
            shard.backward(model, rows, 0);
        })
    }

    /// Keeps the batch's activations, as many as the memory budget allows, for [`Passes::metric_product`].
    pub fn linearize(&mut self, team: &mut Team, model: &dyn Model, batch: Selection) {
        let mut probe = Shard::<()>::default();
        probe.forward(model, batch.inputs, &batch.rows[..1], 0);
        // Another engine's memory is unknown, so it keeps one tile.
        let row_bytes = probe.tapes[0].bytes() * shard_count(model, batch.rows.len());
        let kept = BUDGET_BYTES.checked_div(row_bytes * model.granularity().tile_rows).unwrap_or(1);
        self.each_tile(team, model, batch, false, |shard, index, rows| {
            if index < kept {
                shard.forward(model, batch.inputs, rows, index);
            }
        });
        self.kept_tiles = kept;
    }

    /// Leaves Σ JᵀMJ·`direction` in [`Passes::gradient`]. `metric` multiplies a tile's outputs by M.
    ///
    /// It reuses the activations of [`Passes::linearize`], if that was the last pass of another kind; the
    /// model and the batch must then be the same.
    pub fn metric_product(
        &mut self,
        team: &mut Team,
        model: &dyn Model,
        batch: Selection,
        direction: &[f32],
        metric: impl Fn(Tile) + Sync,
    ) {
        let kept = self.kept_tiles;
        self.each_tile(team, model, batch, true, |shard, index, rows| {
            let tape = index.min(kept);
            if tape == kept {
                shard.forward(model, batch.inputs, rows, tape);
            }
            let outputs = shard.outputs.grow(rows.len() * model.outputs());
            model.tangent(&shard.tapes[tape], &mut shard.workspace, direction, outputs);
            metric(shard.tile(model, rows).1);
            shard.backward(model, rows, tape);
        });
    }

    /// Each shard's memory for the objective.
    pub fn scratches(&mut self) -> impl Iterator<Item = &mut Scratch> {
        self.shards.iter_mut().map(|shard| &mut shard.scratch)
    }

    /// The result of the last [`Passes::differentiate`] or [`Passes::metric_product`].
    pub fn gradient(&self) -> &[f32] {
        &self.shards[0].gradient
    }

    fn each_tile(
        &mut self,
        team: &mut Team,
        model: &dyn Model,
        batch: Selection,
        with_gradient: bool,
        work: impl Fn(&mut Shard<Scratch>, usize, &[u32]) + Sync,
    ) -> [f64; 2] {
        let (rows, parameters) = (batch.rows.len(), model.parameters());
        let (count, tile_rows) = (shard_count(model, rows), model.granularity().tile_rows);
        if self.shards.len() < count {
            self.shards.resize_with(count, Shard::default);
        }
        let shards = &mut self.shards[..count];
        let compute = |index: usize, shard: &mut Shard<Scratch>| {
            (shard.totals, shard.awaits_sum) = ([0.0; 2], with_gradient);
            if with_gradient {
                shard.gradient.grow(parameters.len()).fill(0.0);
            }
            let own = &batch.rows[index * rows / count..(index + 1) * rows / count];
            own.chunks(tile_rows).enumerate().for_each(|(tile, rows)| work(shard, tile, rows));
        };
        team.split(shards, 1, |start, run| {
            if start > 0 || !with_gradient {
                return (start..).zip(run).for_each(|(index, shard)| compute(index, shard));
            }
            // The first thread's gradients are next in order, so it adds each at once and reuses its memory.
            let (first, others) = run.split_first_mut().expect("a run has a shard");
            compute(0, first);
            for (index, shard) in (1..).zip(others) {
                std::mem::swap(&mut shard.gradient, &mut first.spare_gradient);
                compute(index, shard);
                vector::add_scaled(&mut first.gradient, 1.0, &shard.gradient);
                std::mem::swap(&mut shard.gradient, &mut first.spare_gradient);
                shard.awaits_sum = false;
            }
        });
        let (first, others) = shards.split_first_mut().expect("there is at least one shard");
        others.iter().for_each(|shard| first.add(shard.totals));
        let waiting = &others[others.partition_point(|shard| !shard.awaits_sum)..];
        if !waiting.is_empty() {
            let parts: [&[f32]; MAX_SHARDS] =
                std::array::from_fn(|index| waiting.get(index).map_or(&[][..], |shard| &shard.gradient));
            let parts = &parts[..waiting.len()];
            team.split(&mut first.gradient, SUM_GRAIN, |start, sum| {
                parts.iter().for_each(|part| vector::add_scaled(sum, 1.0, &part[start..][..sum.len()]));
            });
        }
        first.totals
    }
}
