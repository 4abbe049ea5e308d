//! Where operating systems and file systems differ.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::thread;
use std::time::Duration;

use crate::error::Error;

/// The pauses between tries double up to this one, so that a file is waited for about a second.
const LONGEST_PAUSE: Duration = Duration::from_millis(512);

/// Whether another program has the file open in a way that forbids the change, as on Windows and its shares.
fn is_sharing_violation(error: &io::Error) -> bool {
    // ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION, ERROR_LOCK_VIOLATION and ERROR_USER_MAPPED_FILE.
    const WINDOWS_CODES: [i32; 4] = [5, 32, 33, 1224];
    error.raw_os_error().is_some_and(|code| {
        error.kind() == ErrorKind::ResourceBusy || cfg!(windows) && WINDOWS_CODES.contains(&code)
    })
}

/// Whether `error` would pass if another program closed the file.
pub fn is_in_use(error: &Error) -> bool {
    matches!(error, Error::Io { source, .. } if is_sharing_violation(source))
}

/// Tries `change` again while the file is in use, as virus scanners and indexers soon close it.
pub fn retrying<T>(mut change: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let mut pause = Duration::from_millis(1);
    loop {
        match change() {
            Err(error) if is_sharing_violation(&error) && pause <= LONGEST_PAUSE => thread::sleep(pause),
            outcome => return outcome,
        }
        pause *= 2;
    }
}

/// Waits until `file` is on the disk, if its file system can tell.
pub fn sync(file: &File) -> io::Result<()> {
    // ERROR_INVALID_FUNCTION and ERROR_NOT_SUPPORTED, and macOS's ENOTTY and ENOTSUP, have no kind of their own.
    const UNSUPPORTED: &[i32] = cfg_select! {
        windows => &[1, 50],
        target_os = "macos" => &[25, 45],
        _ => &[],
    };
    file.sync_data().or_else(|error| {
        let is_unsupported = matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::InvalidInput)
            || error.raw_os_error().is_some_and(|code| UNSUPPORTED.contains(&code));
        if is_unsupported { Ok(()) } else { Err(error) }
    })
}

/// Gives `file` the permissions, group and owner of the `old` one, as far as the user and the file system can.
pub(super) fn inherit_access(file: &File, old: &Metadata) {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        let _ = fchown(file, None, Some(old.gid()));
        let _ = fchown(file, Some(old.uid()), None);
    }
    let _ = file.set_permissions(old.permissions());
}
