//! A file that grows, usually by JSON lines, and can be cut back to a checkpoint.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

pub(super) struct Log {
    path: PathBuf,
    file: File,
    /// The bytes that hold whole, committed lines.
    pub len: u64,
}

impl Log {
    /// Opens the log and drops whatever follows its first `len` bytes.
    pub fn open(path: PathBuf, len: u64) -> Result<Self> {
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(&path)
            .map_err(Error::io(&path))?;
        if file.metadata().map_err(Error::io(&path))?.len() < len {
            return Err(Error::format(&path)(
                "it is shorter than the checkpoint says, so lines have been lost",
            ));
        }
        let mut log = Self { path, file, len };
        log.cut(len)?;
        Ok(log)
    }

    pub fn cut(&mut self, len: u64) -> Result<()> {
        self.len = len;
        self.file
            .set_len(len)
            .and_then(|()| self.file.seek(SeekFrom::Start(len)))
            .map(drop)
            .map_err(Error::io(&self.path))
    }

    pub fn append<T: Serialize>(&mut self, items: &[T]) -> Result<()> {
        let mut lines = Vec::new();
        for item in items {
            serde_json::to_writer(&mut lines, item).map_err(Error::format(&self.path))?;
            lines.push(b'\n');
        }
        self.append_bytes(&lines)
    }

    pub fn append_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(Error::io(&self.path))?;
        self.len += bytes.len() as u64;
        Ok(())
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        read_lines(&self.path, usize::MAX)
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().map_err(Error::io(&self.path))
    }
}

/// Up to `limit` lines of a log. A missing log has none, and half a line at the end does not count.
pub(crate) fn read_lines<T: DeserializeOwned>(path: &Path, limit: usize) -> Result<Vec<T>> {
    let mut reader = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        file => BufReader::with_capacity(1 << 16, file.map_err(Error::io(path))?),
    };
    let (mut items, mut line) = (Vec::new(), String::new());
    while items.len() < limit && reader.read_line(&mut line).map_err(Error::io(path))? > 0 {
        match serde_json::from_str(line.trim_start_matches('\u{feff}')) {
            Ok(item) => items.push(item),
            Err(_) if !line.ends_with('\n') || line.trim().is_empty() => {}
            Err(error) => {
                return Err(Error::format(path)(format!(
                    "record {} cannot be read: {error}",
                    items.len() + 1
                )));
            }
        }
        line.clear();
    }
    Ok(items)
}
