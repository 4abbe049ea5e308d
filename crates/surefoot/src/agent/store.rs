//! What an agent with a run folder keeps in order to save at any moment.

use std::time::Instant;

use surefoot_report::Report;

use crate::collect::EnvState;
use crate::run::RunFolder;

pub(super) struct RunStore {
    pub folder: RunFolder,
    /// The environments at the end of the last whole round.
    pub envs: Vec<EnvState>,
    /// Whether the environments have run on from there, in a round that failed.
    pub are_envs_ahead: bool,
    pub saved_at: Instant,
    /// Whether anything has changed since then.
    pub unsaved: bool,
    /// The folder's report, and the records that it shows.
    pub report: Option<Report>,
    pub reported: usize,
}
