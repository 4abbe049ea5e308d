//! A file that grows, usually by JSON lines, and can be cut back to a checkpoint.

use std::fs::{self, File, OpenOptions};
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use surefoot_base::{Error, Result, files};
use surefoot_report::read_lines;

pub(super) struct Log {
    path: PathBuf,
    file: File,
    /// The bytes that hold whole, committed lines.
    pub len: u64,
}

impl Log {
    /// Opens the log and drops whatever follows its first `len` bytes.
    pub fn open(path: &Path, len: u64) -> Result<Self> {
        let mut log =
            Self::with(File::options().read(true).write(true).create(true).truncate(false), path, len)?;
        log.cut(len).map(|()| log)
    }

    /// Opens a log that cannot be changed, for [`Log::copy_to`].
    pub fn open_to_copy(path: &Path, len: u64) -> Result<Self> {
        Self::with(File::options().read(true), path, len)
    }

    fn with(options: &OpenOptions, path: &Path, len: u64) -> Result<Self> {
        let file = files::retrying(|| options.open(path)).map_err(Error::io(path))?;
        if file.metadata().map_err(Error::io(path))?.len() < len {
            return Err(Error::format(path)(
                "it is shorter than the checkpoint says, so lines have been lost",
            ));
        }
        Ok(Self { path: path.into(), file, len })
    }

    pub fn cut(&mut self, len: u64) -> Result<()> {
        self.len = len;
        let mut cut = || {
            // Windows refuses even the same length for a file that a viewer has mapped.
            if self.file.metadata()?.len() != len {
                files::retrying(|| self.file.set_len(len))?;
            }
            self.file.seek(SeekFrom::Start(len)).map(drop)
        };
        cut().map_err(Error::io(&self.path))
    }

    /// Whether its path leads to all that has been written, and not to nothing or to an older copy.
    pub fn is_in_place(&self) -> bool {
        matches!((fs::metadata(&self.path), self.file.metadata()), (Ok(named), Ok(open)) if named.len() == open.len())
    }

    /// Goes on in a copy in `folder`, of as many whole lines as can still be read.
    pub fn copy_to(&mut self, folder: &Path) -> Result<()> {
        let (path, mut len) = (folder.join(self.path.file_name().unwrap_or_default()), 0);
        files::replace_with(&path, true, |copy| {
            (&self.file).rewind()?;
            let (mut lines, mut copy) = (BufReader::new((&self.file).take(self.len)), BufWriter::new(copy));
            let mut line = Vec::new();
            while lines.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
                copy.write_all(&line)?;
                len += line.len() as u64;
                line.clear();
            }
            copy.flush()
        })?;
        Self::open(&path, len).map(|copy| *self = copy)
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
        files::sync(&self.file).map_err(Error::io(&self.path))
    }
}
