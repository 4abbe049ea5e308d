//! Fitting the critic to its targets.

use surefoot_env::Rng;
use surefoot_nn::{Batch, Passes, Team, clip_factor, vector};

use super::{Context, minibatches};
use crate::error::Result;
use crate::estimate::{Critic, Samples};

/// Leaves in `passes` the gradient of `weight` times the mean squared error over `rows`, and returns its square.
pub(super) fn differentiate(
    team: &mut Team,
    passes: &mut Passes,
    critic: &Critic,
    samples: &Samples,
    rows: &[u32],
    weight: f32,
) -> f64 {
    let (slope, width) = (2.0 * weight / rows.len() as f32, critic.model.outputs());
    let (origin, factor) = (critic.unit.origin, critic.unit.scale.recip());
    passes.differentiate(team, &*critic.model, Batch { inputs: samples.critic_inputs(), rows }, |_, tile| {
        tile.cotangent.fill(0.0);
        for (index, &row) in tile.rows.iter().enumerate() {
            let at = index * width + samples.columns.get(row as usize).map_or(0, |&column| column as usize);
            tile.cotangent[at] =
                slope * (tile.outputs[at] - factor * (samples.targets[row as usize] - origin));
        }
        [0.0; 2]
    });
    vector::dot(passes.gradient(), passes.gradient())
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
    let Context { settings, samples, watch } = context;
    let mut order: Vec<u32> = (0..samples.targets.len() as u32).collect();
    for _ in 0..settings.n_critic_updates {
        for rows in minibatches(&mut order, settings.batch_size, rng) {
            watch.check()?;
            let square = differentiate(team, passes, critic, samples, rows, 1.0);
            if let Some(factor) = clip_factor(square.sqrt(), settings.max_grad_norm) {
                critic.optimizer.step(&mut *critic.model, passes.gradient(), factor, rate);
            }
        }
    }
    Ok(())
}
