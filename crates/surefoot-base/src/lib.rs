//! What every other part of Surefoot needs: errors, interruption and safe file access.

mod error;
pub mod files;
mod watch;

pub use error::{Error, Result, suggestion};
pub use watch::{ThrottledWatch, Watch};

/// The cores that this process may use.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
