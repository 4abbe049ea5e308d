//! What a run leaves behind and shows: records, the run folder, groups of seeds, checkpoints and the progress bar.

pub(crate) mod checkpoint;
mod events;
mod folder;
mod group;
mod log;
mod progress;
mod record;

pub use folder::{
    BEST_POLICY_FILE, CHECKPOINT_FILE, CONFIG_FILE, EPISODES_FILE, METRICS_FILE, POLICY_FILE, REPORT_FILE,
    new_folder,
};
pub(crate) use folder::{LOCK_FILE, RunFolder};
pub use group::{Group, GroupRun, parse_seeds};
pub(crate) use log::read_lines;
pub use progress::Progress;
pub use record::Record;

pub use crate::files::replace as replace_file;
