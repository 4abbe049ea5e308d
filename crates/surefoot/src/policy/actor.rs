//! The one path from raw observations to action distributions, for training, evaluation and `predict`.

use surefoot_nn::{Tape, Workspace};

use super::{Distributions, Policy, check_passes};
use crate::error::Result;
use crate::spacing::resize;

/// Rows that go through the network together.
const ROWS: [u32; 64] = {
    let mut rows = [0; 64];
    let mut row = 0;
    while row < rows.len() {
        rows[row] = row as u32;
        row += 1;
    }
    rows
};

/// The buffers for running one policy. After the first call nothing is allocated.
#[derive(Clone, Default)]
pub(crate) struct Actor {
    stored: Vec<f32>,
    inputs: Vec<f32>,
    tape: Tape,
    workspace: Workspace,
    /// The model's outputs, with masks applied.
    pub outputs: Vec<f32>,
    pub distributions: Distributions,
}

impl Actor {
    /// Sets the distributions for rows of `observations`. `mask` gets the outputs first, to forbid actions.
    #[inline]
    pub fn decide(
        &mut self,
        policy: &Policy,
        observations: &[f32],
        mask: impl FnOnce(&mut [f32]) -> Result<()>,
    ) -> Result<()> {
        let (raw_width, width) = (policy.encoder.raw_width(), policy.family.width);
        resize(&mut self.outputs, observations.len() / raw_width * width);
        for (raw, outputs) in
            observations.chunks(ROWS.len() * raw_width).zip(self.outputs.chunks_mut(ROWS.len() * width))
        {
            policy.encoder.encode(policy.encoder.stored(raw, &mut self.stored), &mut self.inputs)?;
            policy.model.forward(
                &self.inputs,
                &ROWS[..raw.len() / raw_width],
                &mut self.tape,
                &mut self.workspace,
                outputs,
            );
        }
        check_passes(&*policy.model)?;
        mask(&mut self.outputs)?;
        self.distributions.set(&policy.family, &self.outputs);
        Ok(())
    }
}
