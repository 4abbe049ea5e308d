//! The `surefoot` command.
