//! Everything that can go wrong.

use std::path::{Path, PathBuf};

/// Any error of an environment, or of other code of the user's.
type EnvError = Box<dyn std::error::Error + Send + Sync>;

/// The result of anything that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with a message that names its cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An argument or setting has a value that cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// An argument or setting is of the wrong type, or unknown.
    #[error("{0}")]
    WrongType(String),
    /// A file could not be read or written.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: std::io::Error,
    },
    /// A file does not hold what it should.
    #[error("{}: {reason}", path.display())]
    Format {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// An environment, or other code of the user's, failed or broke its contract.
    #[error("{0}")]
    Env(EnvError),
    /// The work was asked to stop.
    #[error("interrupted")]
    Interrupted,
}

/// An environment may box an [`Error`] of any kind, such as an interruption, to pass it on as it is.
impl From<EnvError> for Error {
    fn from(error: EnvError) -> Self {
        error.downcast().map_or_else(Self::Env, |own| *own)
    }
}

impl Error {
    /// Attaches `path` to a system error.
    pub fn io(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::Io { path: path.into(), source }
    }

    /// Bytes that are not what they should be, before it is known which file they came from.
    pub fn damaged(reason: impl ToString) -> Self {
        Self::format(Path::new("the saved data"))(reason)
    }

    /// Names `path` as the file that was being read.
    pub fn in_file(self, path: &Path) -> Self {
        match self {
            Self::Format { reason, .. } => Self::Format { path: path.into(), reason },
            Self::Invalid(reason) => Self::Invalid(format!("{}: {reason}", path.display())),
            other => other,
        }
    }

    /// Attaches `path` to the reason why its content is wrong.
    pub fn format<R: ToString>(path: &Path) -> impl FnOnce(R) -> Self {
        move |reason| Self::Format { path: path.into(), reason: reason.to_string() }
    }
}

/// Returns [`Error::Invalid`] with a formatted message.
#[macro_export]
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::Error::Invalid(format!($($message)*)))
    };
}

/// A sentence that suggests the one of `known` nearest to `name`, or nothing if none is near.
pub fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let scored = known
        .into_iter()
        .map(|known| (strsim::jaro_winkler(&name.to_lowercase(), &known.to_lowercase()), known));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, nearest)) if score > 0.75 => format!("; did you mean `{nearest}`?"),
        _ => String::new(),
    }
}
