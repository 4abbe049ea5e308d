//! The critic's loss: the squared error of its values (Schulman et al. 2017, eq. 9).

use surefoot_nn::{Model, Passes, Selection, Team, Tile, vector};

use crate::estimate::{Samples, ValueScale};

/// `weight` times the mean squared error of the values, in units of `scale`.
#[derive(Clone, Copy)]
pub(crate) struct ValueLoss {
    pub scale: ValueScale,
    pub weight: f32,
}

impl ValueLoss {
    /// Writes its derivative in the values, which start at column `first`, for a tile of a batch of `rows`.
    #[inline]
    pub fn write_derivatives(self, samples: &Samples, rows: usize, first: usize, tile: Tile) {
        let (slope, width) = (2.0 * self.weight / rows as f32, tile.outputs.len() / tile.rows.len());
        let (origin, factor) = (self.scale.origin, self.scale.unit.recip());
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
        passes.differentiate(team, model, Selection { inputs: samples.critic_inputs(), rows }, |_, tile| {
            tile.cotangent.fill(0.0);
            self.write_derivatives(samples, rows.len(), 0, tile);
            [0.0; 2]
        });
        vector::dot(passes.gradient(), passes.gradient())
    }
}
