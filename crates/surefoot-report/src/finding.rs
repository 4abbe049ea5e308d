//! Something to tell the user about an environment or a run.

use std::fmt;

use indicatif::HumanCount;
use serde::Serialize;

/// What was seen, why that is believed, and what to do.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    /// A name for programs, such as `entropy_collapsed`.
    pub kind: &'static str,
    /// Whether something is wrong. Otherwise it is only worth knowing.
    pub is_fault: bool,
    /// The same for people.
    pub title: &'static str,
    /// The figures behind it.
    pub evidence: String,
    /// What to try.
    pub advice: &'static str,
}

impl Finding {
    /// Something that is wrong.
    pub fn fault(kind: &'static str, title: &'static str, evidence: String, advice: &'static str) -> Self {
        Self { kind, is_fault: true, title, evidence, advice }
    }

    /// Something that is worth knowing.
    pub fn note(kind: &'static str, title: &'static str, evidence: String, advice: &'static str) -> Self {
        Self { kind, is_fault: false, title, evidence, advice }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { title, evidence, advice, .. } = self;
        write!(f, "{}: {title}. {evidence}\n  {advice}", if self.is_fault { "Fault" } else { "Note" })
    }
}

/// Three significant digits, or all those before the point.
pub fn short(number: f64) -> String {
    let rounded: f64 = format!("{number:.2e}").parse().unwrap_or(number);
    match rounded.abs() {
        1e3..1e10 => {
            format!("{}{}", if number < 0.0 { "-" } else { "" }, HumanCount(number.abs().round() as u64))
        }
        0.0 | 1e-4..1e3 => format!("{}", rounded + 0.0),
        _ => format!("{rounded:e}"),
    }
}
