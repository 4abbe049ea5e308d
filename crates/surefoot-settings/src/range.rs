//! The numbers that a setting allows.

use std::fmt;

use serde_json::Value;

#[derive(Clone, Copy)]
pub(crate) enum Range {
    Any,
    Above(f64),
    /// Above zero, and at most one.
    Share,
    AtLeast(f64),
    Within(f64, f64),
}

impl Range {
    pub fn allows(self, value: &Value) -> bool {
        if let Some(items) = value.as_array() {
            return items.iter().all(|item| self.allows(item));
        }
        let Some(number) = value.as_f64() else { return true };
        match self {
            Self::Any => true,
            Self::Above(bound) => number > bound,
            Self::Share => number > 0.0 && number <= 1.0,
            Self::AtLeast(least) => number >= least,
            Self::Within(least, most) => (least..=most).contains(&number),
        }
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Any => Ok(()),
            Self::Above(bound) => write!(f, " above {bound}"),
            Self::Share => write!(f, " above 0 and at most 1"),
            Self::AtLeast(least) => write!(f, " of at least {least}"),
            Self::Within(least, most) => write!(f, " from {least} to {most}"),
        }
    }
}
