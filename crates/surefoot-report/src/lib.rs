//! From runs to a decision: scores over seeds, comparisons, a diagnosis, and one page of HTML.
//!
//! A report is made from a run's logs alone, so their lines, [`Record`] and [`Episode`], are defined here.

mod chart;
mod comparison;
mod diagnosis;
mod finding;
mod folder;
mod gain;
mod html;
mod record;
mod report;
mod run;
mod seeds;
pub mod statistics;
mod text;

pub use comparison::Comparison;
pub use finding::{Finding, short};
pub use folder::{
    BEST_POLICY_FILE, CHECKPOINT_FILE, CONFIG_FILE, EPISODES_FILE, LOCK_FILE, METRICS_FILE, POLICY_FILE,
    REPORT_FILE, read_lines,
};
pub use record::{Episode, RECENT_EPISODES, Record};
pub use report::Report;
pub use run::{FIRST_EPISODES, Run, first_returns};
pub use seeds::Seeds;
