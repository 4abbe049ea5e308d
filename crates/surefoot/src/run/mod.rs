//! What a run leaves behind and shows: records, the run folder, groups of seeds, checkpoints and the progress bar.

pub(crate) mod checkpoint;
mod claim;
mod events;
mod folder;
mod group;
mod layout;
mod log;
mod progress;
mod record;

pub(crate) use claim::LOCK_FILE;
pub use claim::Lock;
pub(crate) use folder::RunFolder;
pub use group::{Group, GroupRun, parse_seeds};
pub use layout::{
    BEST_POLICY_FILE, CHECKPOINT_FILE, CONFIG_FILE, EPISODES_FILE, METRICS_FILE, POLICY_FILE, REPORT_FILE,
    new_folder, remove_runs,
};
pub(crate) use log::read_lines;
pub use progress::Progress;
pub use record::Record;

pub use crate::files::replace as replace_file;
