//! Settings as users give them: flat names and values, from flags, a file or Python.
//!
//! | File | What |
//! |---|---|
//! | `declaration.rs` | each setting's type, help, range and scope |
//! | `choices.rs` | the settings that are one of a few names |
//! | `defaults.rs` | the defaults that depend on the algorithm and on other settings |
//! | `resolve.rs` | from names and values to [`Settings`], and changes in mid-run |
//! | `check.rs` | the combinations that are refused |
//!
//! Training never reads them. `parts` in the `surefoot` crate turns them into a typed value for each part.

mod check;
mod choices;
mod declaration;
mod defaults;
mod env_name;
mod file;
mod implied;
mod range;
mod resolve;
mod value;

pub use choices::*;
pub use declaration::{SETTINGS, Setting, Settings};
pub use env_name::{EnvName, EnvRecord};
pub use file::ConfigFile;
pub use value::{Overrides, is_none, parse_count};
