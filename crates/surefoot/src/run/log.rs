//! A file that grows, usually by JSON lines, and can be cut back to a checkpoint.

use std::fs::File;
use std::io::{BufReader, Seek, SeekFrom, Write};
use std::path::PathBuf;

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
        let reader = BufReader::new(File::open(&self.path).map_err(Error::io(&self.path))?);
        serde_json::Deserializer::from_reader(reader)
            .into_iter()
            .collect::<Result<_, _>>()
            .map_err(Error::format(&self.path))
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().map_err(Error::io(&self.path))
    }
}
