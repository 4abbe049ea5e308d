//! Fitting the critic to its targets.

use surefoot_env::Rng;
use surefoot_nn::{Batch, Model, Passes, Team, Tile, clip_factor, vector};

use super::{Context, minibatches};
use crate::error::Result;
use crate::estimate::{Critic, Samples, Unit};

/// `weight` times the mean squared error of the values, in `unit`.
#[derive(Clone, Copy)]
pub(crate) struct ValueLoss {
    pub unit: Unit,
    pub weight: f32,
}

impl ValueLoss {
    /// Writes its slope in the values, which start at column `first`, for a tile of a batch of `rows`.
    #[inline]
    pub fn write_slopes(self, samples: &Samples, rows: usize, first: usize, tile: Tile) {
        let (slope, width) = (2.0 * self.weight / rows as f32, tile.outputs.len() / tile.rows.len());
        let (origin, factor) = (self.unit.origin, self.unit.scale.recip());
        for (index, &row) in tile.rows.iter().enumerate() {
            let at =
                index * width + samples.columns.get(row as usize).map_or(first, |&column| column as usize);
            tile.cotangent[at] =
                slope * (tile.outputs[at] - factor * (samples.targets[row as usize] - origin));
        }
    }

    /// Leaves in `passes` its gradient over `rows`, and returns the square of that.
    pub fn differentiate(
        self,
        team: &mut Team,
        passes: &mut Passes,
        model: &dyn Model,
        samples: &Samples,
        rows: &[u32],
    ) -> f64 {
        passes.differentiate(team, model, Batch { inputs: samples.critic_inputs(), rows }, |_, tile| {
            tile.cotangent.fill(0.0);
            self.write_slopes(samples, rows.len(), 0, tile);
            [0.0; 2]
        });
        vector::dot(passes.gradient(), passes.gradient())
    }
}

/// Takes `n_critic_updates` passes of minibatch steps over every row.
pub(super) fn fit(
    team: &mut Team,
    passes: &mut Passes,
    critic: &mut Critic,
    rate: f32,
    rng: &mut Rng,
    context: Context,
) -> Result<()> {
    let Context { settings, samples, batch_size, watch } = context;
    let Some(network) = &mut critic.network else { return Ok(()) };
    let loss = ValueLoss { unit: critic.unit, weight: 1.0 };
    let mut order: Vec<u32> = (0..samples.targets.len() as u32).collect();
    for _ in 0..settings.n_critic_updates {
        for rows in minibatches(&mut order, batch_size, rng) {
            watch.check()?;
            let square = loss.differentiate(team, passes, &*network.model, samples, rows);
            if let Some(factor) = clip_factor(square.sqrt(), settings.max_grad_norm) {
                network.optimizer.step(team, &mut *network.model, passes.gradient(), factor, rate);
            }
        }
    }
    Ok(())
}
