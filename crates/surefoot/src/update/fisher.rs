//! Products with the Fisher matrix (Schulman et al. 2015, appendix C.1).

use surefoot_base::{Result, Watch};
use surefoot_nn::{Passes, Team};

use super::surrogate::Scratch;
use crate::estimate::Samples;
use crate::policy::Policy;

/// F = the mean of JᵀMJ over some states, where J is the Jacobian of the model and M the metric of its distribution.
pub struct Fisher<'a> {
    team: Team<'a>,
    passes: &'a mut Passes<Scratch>,
    policy: &'a Policy,
    samples: &'a Samples,
    states: &'a [u32],
    watch: &'a dyn Watch,
    /// One over the states' total weight.
    factor: f32,
}

impl<'a> Fisher<'a> {
    pub(super) fn new(
        mut team: Team<'a>,
        passes: &'a mut Passes<Scratch>,
        policy: &'a Policy,
        samples: &'a Samples,
        states: &'a [u32],
        watch: &'a dyn Watch,
    ) -> Self {
        passes.linearize(&mut team, &*policy.model, samples.select(states));
        let total: f64 = states.iter().map(|&row| f64::from(samples.weights[row as usize])).sum();
        Self { team, passes, policy, samples, states, watch, factor: total.recip() as f32 }
    }

    /// F·v, where `v` is laid out like the parameters.
    pub fn times(&mut self, v: &[f32]) -> Result<&[f32]> {
        self.watch.check()?;
        let (samples, layout, factor) = (self.samples, &*self.policy.layout, self.factor);
        self.passes.metric_product(
            &mut self.team,
            &*self.policy.model,
            samples.select(self.states),
            v,
            |tile| {
                for (index, &row) in tile.rows.iter().enumerate() {
                    let (row, at) = (row as usize, index * layout.width..(index + 1) * layout.width);
                    let weight = factor * samples.weights[row];
                    samples.old.row(layout, row).metric(
                        &tile.outputs[at.clone()],
                        weight,
                        &mut tile.cotangent[at],
                    );
                }
            },
        );
        Ok(self.passes.gradient())
    }
}
