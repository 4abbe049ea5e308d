//! A rollout on its way between processes. Observations are most of it, and stacked frames are mostly repeats.

use serde::{Deserialize, Serialize};

use super::rollout::Rollout;
use crate::policy::Policy;

#[derive(Serialize, Deserialize)]
pub(super) struct Parcel {
    /// Everything but the observations.
    rest: Rollout,
    width: usize,
    /// The floats of the newest frame, which are all that is sent of a row that continues the one before.
    fresh: usize,
    continues: Vec<bool>,
    #[serde(with = "floats")]
    values: Vec<f32>,
}

impl Parcel {
    pub fn new(tracks: &mut [Rollout], policy: &Policy) -> Self {
        let width = policy.encoder.stored_width();
        let fresh = width / policy.description.frame_stack.unwrap_or(1);
        let mut parcel =
            Self { rest: Rollout::default(), width, fresh, continues: Vec::new(), values: Vec::new() };
        for track in tracks {
            let observations = std::mem::take(&mut track.observations);
            parcel.rest.append(track);
            parcel.add(&observations);
            track.observations = observations;
        }
        parcel
    }

    fn add(&mut self, observations: &[f32]) {
        if self.fresh == self.width {
            return self.values.extend_from_slice(observations);
        }
        let (kept, mut previous) = (self.width - self.fresh, None);
        // Packed pixels are no numbers, so they are compared as bits.
        let bits = bytemuck::cast_slice::<f32, u32>;
        for row in observations.chunks_exact(self.width) {
            let continues = previous
                .replace(row)
                .is_some_and(|previous: &[f32]| bits(&previous[self.fresh..]) == bits(&row[..kept]));
            self.continues.push(continues);
            self.values.extend_from_slice(if continues { &row[kept..] } else { row });
        }
    }

    /// Adds its steps after those of `rollout`.
    pub fn append_to(&self, rollout: &mut Rollout) {
        rollout.append(&self.rest);
        let observations = &mut rollout.observations;
        let mut rest = &self.values[..];
        for &continues in &self.continues {
            if continues {
                observations.extend_from_within(observations.len() + self.fresh - self.width..);
            }
            let (sent, later) = rest.split_at(if continues { self.fresh } else { self.width });
            observations.extend_from_slice(sent);
            rest = later;
        }
        observations.extend_from_slice(rest);
    }
}

/// Floats as one block of bytes, which is many times faster than one by one.
pub(super) mod floats {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(values: &[f32], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(bytemuck::cast_slice(values))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<f32>, D::Error> {
        <&[u8]>::deserialize(deserializer).map(bytemuck::pod_collect_to_vec)
    }
}
