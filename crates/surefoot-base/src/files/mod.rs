//! Reading with a size limit, and writing so that a crash leaves the old file or the new one.

mod system;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

pub use system::{is_in_use, retrying, sync};

use crate::error::{Error, Result};

/// How the names of files that are still being written begin.
pub const PARTIAL_PREFIX: &str = ".partial-";

/// The content of the file at `path`, unless it has over `max_bytes`.
pub fn read(path: &Path, max_bytes: u64) -> Result<Vec<u8>> {
    let file = File::open(path).map_err(Error::io(path))?;
    let mut bytes = Vec::new();
    let claimed = file.metadata().map_err(Error::io(path))?.len();
    if claimed <= max_bytes {
        file.take(max_bytes + 1).read_to_end(&mut bytes).map_err(Error::io(path))?;
    }
    if claimed.max(bytes.len() as u64) > max_bytes {
        return Err(Error::format(path)(format!("the file is over the limit of {max_bytes} bytes")));
    }
    Ok(bytes)
}

/// Writes `bytes` beside `path`, syncs them and renames them into place.
///
/// If `path` is a symbolic link, the file that it names is replaced. A replaced file keeps its permissions.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_with(path, true, |file| file.write_all(bytes))
}

/// The same without waiting for the disk, for what can be made again.
pub fn replace_unsynced(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_with(path, false, |file| file.write_all(bytes))
}

/// The same for what `fill` writes.
pub fn replace_with(path: &Path, syncs: bool, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    let write = || {
        let old = match fs::metadata(path) {
            // A rename would put a plain file in the place of a device or a pipe.
            Ok(old) if !old.is_file() => return fill(&mut File::create(path)?),
            Ok(old) => Some(old),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let target = link_target(path);
        let folder =
            target.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // Opened plainly, so that the file gets the usual permissions and not a temporary file's.
        let partial =
            tempfile::Builder::new().prefix(PARTIAL_PREFIX).make_in(folder, |path| File::create_new(path));
        let (mut file, mut partial) = partial?.into_parts();
        old.inspect(|old| system::inherit_access(&file, old));
        fill(&mut file)?;
        if syncs {
            sync(&file)?;
        }
        drop(file);
        // Unlike tempfile's `persist`, this replaces a file that is open on Windows, if its reader allows deletion.
        retrying(|| fs::rename(&partial, &target))?;
        partial.disable_cleanup(true);
        if syncs {
            // The file is in place, and Windows and many network file systems cannot sync a folder.
            let _ = File::open(folder).and_then(|folder| folder.sync_all());
        }
        Ok(())
    };
    write().map_err(Error::io(path))
}

/// Where a chain of symbolic links ends, whether or not a file is there.
fn link_target(path: &Path) -> PathBuf {
    const MAX_LINKS: usize = 64;
    let next = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.into()), next).take(MAX_LINKS).last().unwrap_or_default()
}

/// Removes the file at `path`, if there is one.
pub fn remove(path: &Path) -> Result<()> {
    match retrying(|| fs::remove_file(path)) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(Error::io(path)(error)),
        _ => Ok(()),
    }
}

/// What is in `folder` with a name that begins with `prefix`, in the order of the names.
pub fn starting_with(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let matching = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<_> = matching.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
