//! What a run leaves behind and shows: records, the run folder, checkpoints and the progress bar.

pub(crate) mod checkpoint;
mod folder;
mod log;
mod progress;
mod record;

pub(crate) use folder::RunFolder;
pub use folder::{BEST_POLICY_FILE, CHECKPOINT_FILE, CONFIG_FILE, EPISODES_FILE, METRICS_FILE, POLICY_FILE};
pub use progress::Progress;
pub use record::Record;
