//! What collection returns.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A finished episode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Episode {
    /// The environment that it ran in.
    pub env: usize,
    /// About how many steps the whole run had taken when it ended.
    pub steps: u64,
    /// The sum of its raw rewards.
    #[serde(rename = "return")]
    pub total_reward: f64,
    /// Its steps.
    pub length: u64,
    /// What the environment said about it.
    pub info: std::collections::BTreeMap<String, f64>,
}

/// Why a run of steps stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum End {
    Terminated,
    Truncated,
    /// The rollout is over, and the episode is not.
    Cut,
}

/// Consecutive steps of one episode.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Segment {
    pub rows: Range<usize>,
    pub env: usize,
    /// The index in its episode of the first step.
    pub first_step: u64,
    pub end: End,
    /// The actions allowed at the final observation.
    pub final_mask: Option<Vec<bool>>,
}

/// One rollout from a snapshot.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Branch {
    /// The discounted sum of its rewards.
    pub reward: f64,
    /// The weight of its final observation's value: γ to the power of its length, or 0 after a termination.
    pub discount: f64,
    /// The log-probability with which its first action was proposed.
    pub log_proposal: f32,
}

/// The branches of vine sampling, the same number for each state.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Vines {
    /// The trunk's row for each state.
    pub states: Vec<u32>,
    pub branches: Vec<Branch>,
    /// Each branch's first action, and its final observation.
    pub actions: Vec<f32>,
    #[serde(with = "super::wire::floats")]
    pub finals: Vec<f32>,
    pub steps: u64,
}

/// Steps, one row each, in time order within each environment.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Rollout {
    /// In the encoder's stored form, like every observation here.
    pub observations: Vec<f32>,
    /// The policy's outputs, with masks applied.
    #[serde(with = "super::wire::floats")]
    pub outputs: Vec<f32>,
    /// Samples, before scaling and clipping.
    pub actions: Vec<f32>,
    pub rewards: Vec<f64>,
    pub segments: Vec<Segment>,
    /// The observation after each segment.
    #[serde(with = "super::wire::floats")]
    pub finals: Vec<f32>,
    /// Their `steps` count from the start of the rollout, within their own environment.
    pub episodes: Vec<Episode>,
    /// Every key that was in the last `info` of one of them.
    pub info_keys: BTreeSet<String>,
    /// Whether a mask from outside the observation has forbidden an action by now.
    pub has_met_masks: bool,
    pub restarts: u64,
    pub vines: Vines,
}

impl Rollout {
    pub fn rows(&self) -> usize {
        self.rewards.len()
    }

    /// Every environment step behind it.
    pub fn steps(&self) -> u64 {
        self.rows() as u64 + self.vines.steps
    }

    /// The rows that belong to no segment yet.
    pub fn open_rows(&self) -> Range<usize> {
        self.segments.last().map_or(0, |segment| segment.rows.end)..self.rows()
    }

    /// The most rows from one environment.
    pub fn longest_track(&self) -> usize {
        let tracks = self.segments.chunk_by(|a, b| a.env == b.env);
        tracks.map(|track| track[track.len() - 1].rows.end - track[0].rows.start).max().unwrap_or(0)
    }

    /// Each row's index in its episode.
    pub fn episode_steps(&self) -> impl Iterator<Item = u64> {
        self.segments
            .iter()
            .flat_map(|segment| segment.first_step..segment.first_step + segment.rows.len() as u64)
    }

    /// Forgets the rows that belong to no segment.
    pub fn drop_open_rows(&mut self) {
        let Range { start: kept, end: rows } = self.open_rows();
        for column in [&mut self.observations, &mut self.outputs, &mut self.actions] {
            column.truncate(column.len() / rows.max(1) * kept);
        }
        self.rewards.truncate(kept);
    }

    /// Empties the rollout and keeps its memory.
    pub fn clear(&mut self) {
        for column in [&mut self.observations, &mut self.outputs, &mut self.actions, &mut self.finals] {
            column.clear();
        }
        self.rewards.clear();
        self.segments.clear();
        self.episodes.clear();
        self.info_keys.clear();
        self.has_met_masks = false;
        self.restarts = 0;
        self.vines = Vines::default();
    }

    /// Adds `other`'s steps after these.
    pub fn append(&mut self, other: &Self) {
        let offset = self.rows();
        self.observations.extend(&other.observations);
        self.outputs.extend(&other.outputs);
        self.actions.extend(&other.actions);
        self.rewards.extend(&other.rewards);
        let shifted = |segment: &Segment| Segment {
            rows: segment.rows.start + offset..segment.rows.end + offset,
            ..segment.clone()
        };
        self.segments.extend(other.segments.iter().map(shifted));
        self.finals.extend(&other.finals);
        self.episodes.extend_from_slice(&other.episodes);
        self.info_keys.extend(other.info_keys.iter().cloned());
        self.has_met_masks |= other.has_met_masks;
        self.restarts += other.restarts;
        self.vines.states.extend(other.vines.states.iter().map(|row| row + offset as u32));
        self.vines.branches.extend(&other.vines.branches);
        self.vines.actions.extend(&other.vines.actions);
        self.vines.finals.extend(&other.vines.finals);
        self.vines.steps += other.vines.steps;
    }
}
