//! What the iterations of a round have to tell. The last one's batch is in the agent.

use std::collections::BTreeSet;

use surefoot_report::Episode;

use crate::collect::Rollout;
use crate::update::UpdateStats;

#[derive(Default)]
pub(super) struct RoundSummary {
    /// Of the last update.
    pub stats: UpdateStats,
    pub episodes: Vec<Episode>,
    pub info_keys: BTreeSet<String>,
    pub collect_seconds: f64,
    pub reward_range: Option<[f64; 2]>,
}

impl RoundSummary {
    pub fn add(&mut self, rollout: &Rollout, collect_seconds: f64) {
        self.collect_seconds += collect_seconds;
        self.info_keys.extend(rollout.info_keys.iter().cloned());
        if rollout.rows() > 0 {
            let [low, high] = rollout.reward_range();
            self.reward_range =
                Some(self.reward_range.map_or([low, high], |[least, most]| [least.min(low), most.max(high)]));
        }
    }
}
