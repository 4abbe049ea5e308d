//! What a run leaves behind and shows: the run folder, groups of seeds, checkpoints and the progress bar.

pub(crate) mod checkpoint;
mod claim;
mod folder;
mod group;
mod layout;
mod log;
mod progress;
mod tensorboard;

pub use claim::Lock;
pub(crate) use folder::RunFolder;
pub use group::{Group, GroupRun, parse_seeds};
pub use layout::{new_folder, remove_runs};
pub use progress::Progress;
pub use surefoot_report::{
    BEST_POLICY_FILE, CHECKPOINT_FILE, CONFIG_FILE, EPISODES_FILE, METRICS_FILE, POLICY_FILE, REPORT_FILE,
    Record,
};

pub use surefoot_base::files::replace as replace_file;
