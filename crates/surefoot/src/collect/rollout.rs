//! What collection returns.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use surefoot_nn::Rows;
use surefoot_report::Episode;

/// Why a run of steps stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Terminated,
    Truncated,
    /// The rollout is over, and the episode is not.
    Cut,
}

/// Consecutive steps of one episode.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Segment {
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
pub struct Branch {
    /// The discounted sum of its rewards.
    pub reward: f64,
    /// The weight of its final observation's value: γ to the power of its length, or 0 after a termination.
    pub discount: f64,
    /// The log-probability with which its first action was proposed.
    pub log_proposal: f32,
}

/// The branches of vine sampling, the same number for each state.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Vines {
    /// The trunk's row for each state.
    pub states: Vec<u32>,
    pub branches: Vec<Branch>,
    /// Each branch's first action, and its final observation.
    pub actions: Vec<f32>,
    pub finals: Rows,
    pub steps: u64,
}

/// Steps, one row each, in time order within each environment.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Rollout {
    /// In the encoder's stored form, like every observation here.
    pub observations: Rows,
    /// The policy's outputs, with masks applied.
    #[serde(with = "surefoot_nn::as_bytes")]
    pub outputs: Vec<f32>,
    /// Samples, before scaling and clipping.
    pub actions: Vec<f32>,
    pub rewards: Vec<f64>,
    pub segments: Vec<Segment>,
    /// The observation after each segment.
    pub finals: Rows,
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

    /// The least reward and the greatest.
    pub fn reward_range(&self) -> [f64; 2] {
        // Unlike `min` and `max`, each of these is one instruction.
        let widen = |[low, high]: [f64; 2], &reward: &f64| {
            [if reward < low { reward } else { low }, if reward > high { reward } else { high }]
        };
        self.rewards.iter().fold([f64::INFINITY, f64::NEG_INFINITY], widen)
    }

    /// The rows that belong to no segment yet.
    pub fn open_rows(&self) -> Range<usize> {
        self.segments.last().map_or(0, |segment| segment.rows.end)..self.rows()
    }

    /// The most rows from one environment.
    pub fn most_rows_of_an_env(&self) -> usize {
        let by_env = self.segments.chunk_by(|a, b| a.env == b.env);
        by_env.map(|own| own[own.len() - 1].rows.end - own[0].rows.start).max().unwrap_or(0)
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
        self.observations.truncate(kept);
        for column in [&mut self.outputs, &mut self.actions] {
            column.truncate(column.len() / rows.max(1) * kept);
        }
        self.rewards.truncate(kept);
    }

    /// Empties the rollout and keeps its memory.
    pub fn clear(&mut self) {
        self.observations.truncate(0);
        self.finals.truncate(0);
        self.outputs.clear();
        self.actions.clear();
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
        self.observations.extend(other.observations.view());
        self.outputs.extend(&other.outputs);
        self.actions.extend(&other.actions);
        self.rewards.extend(&other.rewards);
        let shifted = |segment: &Segment| Segment {
            rows: segment.rows.start + offset..segment.rows.end + offset,
            ..segment.clone()
        };
        self.segments.extend(other.segments.iter().map(shifted));
        self.finals.extend(other.finals.view());
        self.episodes.extend_from_slice(&other.episodes);
        self.info_keys.extend(other.info_keys.iter().cloned());
        self.has_met_masks |= other.has_met_masks;
        self.restarts += other.restarts;
        self.vines.states.extend(other.vines.states.iter().map(|row| row + offset as u32));
        self.vines.branches.extend(&other.vines.branches);
        self.vines.actions.extend(&other.vines.actions);
        self.vines.finals.extend(other.vines.finals.view());
        self.vines.steps += other.vines.steps;
    }
}
