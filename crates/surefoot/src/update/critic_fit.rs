//! Fitting the critic in epochs of its own.

use surefoot_base::Result;
use surefoot_env::Rng;
use surefoot_nn::{Passes, Team, clip_factor};

use super::context::{Context, StepOptions};
use super::value_loss::ValueLoss;
use crate::estimate::ValueNetwork;

pub(super) struct CriticFit {
    pub loss: ValueLoss,
    pub epochs: usize,
    pub steps: StepOptions,
}

impl CriticFit {
    /// Takes minibatch steps over every row, also those in which the policy has no actions to learn from.
    pub fn run(
        self,
        team: &mut Team,
        passes: &mut Passes,
        network: &mut ValueNetwork,
        rng: &mut Rng,
        context: Context,
    ) -> Result<()> {
        let Context { samples, progress, batch_size, watch } = context;
        let (rate, mut order) =
            (self.steps.critic_learning_rate.at(progress) as f32, samples.critic_sequences.clone());
        for _ in 0..self.epochs {
            for rows in order.shuffled_minibatches(batch_size, rng) {
                watch.check()?;
                let square = self.loss.differentiate(team, passes, &*network.model, samples, &rows);
                if let Some(factor) = clip_factor(square.sqrt(), self.steps.max_grad_norm) {
                    network.step(team, passes.gradient(), factor, rate);
                }
            }
        }
        Ok(())
    }
}
