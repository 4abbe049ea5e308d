//! Other machines. The Python package implements this with Ray.

use std::collections::BTreeMap;
use std::path::Path;

use surefoot_base::{Result, Watch};
use surefoot_settings::Settings;

use crate::collect::Transport;
use crate::policy::Features;

/// Takes the files of a run folder by their names, and whether they are the last.
pub type Receiver<'a> = &'a mut dyn FnMut(&BTreeMap<String, Vec<u8>>, bool) -> Result<()>;

/// Somewhere else to run one [`Source`](crate::Source)'s environments.
pub trait Cluster: Send + Sync {
    /// Its cores.
    fn cores(&self) -> usize;

    /// Starts the workers of one run there, and settles `settings.workers`.
    fn workers(
        &self,
        settings: &mut Settings,
        features: Option<&Features>,
    ) -> Result<Vec<Box<dyn Transport>>>;

    /// Sends the run in `folder` there, brings it to its total or to `steps`, and lets `receive` have each checkpoint's files.
    fn finish_run(
        &self,
        folder: &Path,
        steps: Option<u64>,
        receive: Receiver,
        watch: &dyn Watch,
    ) -> Result<()>;
}
