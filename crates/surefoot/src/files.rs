//! Reading with a size limit, and writing so that a crash leaves the old file or the new one.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use crate::error::{Error, Result};

/// How the names of files that are still being written begin.
pub(crate) const PARTIAL_PREFIX: &str = ".partial-";

pub(crate) fn read(path: &Path, max_bytes: u64) -> Result<Vec<u8>> {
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
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    write_beside(path, bytes, true)
}

/// The same without waiting for the disk, for what can be made again.
pub(crate) fn replace_unsynced(path: &Path, bytes: &[u8]) -> Result<()> {
    write_beside(path, bytes, false)
}

fn write_beside(path: &Path, bytes: &[u8], syncs: bool) -> Result<()> {
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let write = || {
        // Opened plainly, so that the file gets the usual permissions and not a temporary file's.
        let mut file =
            tempfile::Builder::new().prefix(PARTIAL_PREFIX).make_in(folder, |path| File::create_new(path))?;
        file.as_file_mut().write_all(bytes)?;
        if syncs {
            file.as_file().sync_all()?;
        }
        file.persist(path)?;
        if syncs && cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
    };
    write().map_err(Error::io(path))
}
