//! The one path from raw observations to action distributions, for training, evaluation and `predict`.

use surefoot_base::Result;
use surefoot_nn::{Rows, Tape, Team, Workspace};

use super::{Distributions, Policy, check_passes};
use crate::spacing::resize;

/// Rows that go through the network together.
pub(super) const TILE_ROWS: usize = 64;
const ROWS: [u32; TILE_ROWS] = {
    let mut rows = [0; TILE_ROWS];
    let mut row = 0;
    while row < rows.len() {
        rows[row] = row as u32;
        row += 1;
    }
    rows
};
/// Multiplications that are worth handing to a thread that is awake.
const SHARED_WORK: usize = 1 << 18;

/// The buffers for running one policy. After the first call nothing is allocated.
#[derive(Default)]
pub(crate) struct Actor {
    scratches: Vec<Scratch>,
    /// The model's outputs, to which the caller applies any masks.
    pub outputs: Vec<f32>,
    pub distributions: Distributions,
}

/// One thread's memory.
#[derive(Default)]
#[repr(align(128))]
struct Scratch {
    stored: Rows,
    inputs: Vec<f32>,
    tape: Tape,
    workspace: Workspace,
}

impl Scratch {
    #[inline]
    fn compute(&mut self, policy: &Policy, mut raw: &[f32], outputs: &mut [f32]) -> Result<()> {
        for outputs in outputs.chunks_mut(TILE_ROWS * policy.layout.width) {
            let rows = &ROWS[..outputs.len() / policy.layout.width];
            let tile = raw
                .split_off(..rows.len() * policy.encoder.raw_width())
                .expect("each row has its observation");
            let stored = policy.encoder.stored(tile, &mut self.stored);
            let inputs = policy.encoder.encode_few(stored, rows.len(), &mut self.inputs)?;
            policy.model.forward(inputs, rows, &mut self.tape, &mut self.workspace, outputs);
        }
        Ok(())
    }
}

impl Policy {
    /// The rows that take `work` multiplications, or `None` if only the calling thread may run the policy.
    pub(super) fn rows_for(&self, work: usize) -> Option<usize> {
        let row_work = self.model.granularity().row_work;
        (row_work > 0 && self.encoder.user_features().is_none()).then(|| work.div_ceil(row_work))
    }
}

impl Actor {
    /// Sets the outputs for rows of `observations`.
    #[inline]
    pub fn compute(&mut self, team: &mut Team, policy: &Policy, observations: &[f32]) -> Result<()> {
        let (raw_width, width) = (policy.encoder.raw_width(), policy.layout.width);
        let rows = observations.len() / raw_width;
        resize(&mut self.outputs, rows * width);
        self.scratches.resize_with(team.size().max(self.scratches.len()), Scratch::default);
        // Each thread reads all the weights, which only pays for several rows.
        let least =
            (team.size() > 1).then(|| policy.rows_for(SHARED_WORK)).flatten().map(|least| least.max(2));
        match least.filter(|least| rows >= 2 * least) {
            None => self.scratches[0].compute(policy, observations, &mut self.outputs)?,
            Some(least) => {
                let share = rows.div_ceil(team.size()).max(least) * width;
                team.split_with(&mut self.scratches, &mut self.outputs, share, |scratch, start, outputs| {
                    let raw = &observations[start / width * raw_width..];
                    scratch.compute(policy, raw, outputs).expect("only the user's features can fail");
                });
            }
        }
        check_passes(&*policy.model)
    }
}
