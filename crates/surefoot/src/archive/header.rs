//! Telling from its safetensors header whether a large file is worth reading.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::Path;

use safetensors::tensor::Metadata;
use serde::Deserialize;
use surefoot_base::{Error, Result, files};

/// The most that a policy or checkpoint file may hold.
const MAX_BYTES: u64 = 8 << 30;
/// A smaller file is read at once, and whatever is wrong with it is found when it is decoded.
const SMALL_BYTES: u64 = 16 << 20;
/// The limit of the safetensors format.
const MAX_HEADER_BYTES: u64 = 100_000_000;

#[derive(Deserialize)]
struct Envelope {
    format: String,
}

/// Reads the file at `path`, unless its header shows that it is no whole file of the `format`, such as `policy`.
pub(crate) fn read_archive(path: &Path, format: &str) -> Result<Vec<u8>> {
    let size = fs::metadata(path).map_err(Error::io(path))?.len();
    if size > SMALL_BYTES {
        let reason = match format_of(File::open(path).map_err(Error::io(path))?, size) {
            Some(found) if found == format => return files::read(path, MAX_BYTES),
            Some(found) => format!("this is a {found} file, not a {format} file"),
            None => format!(
                "not a Surefoot {format} file, or a truncated or corrupted one (its header does not fit)"
            ),
        };
        return Err(Error::format(path)(reason));
    }
    files::read(path, MAX_BYTES)
}

/// The format that Surefoot's header names, if `file` has one whose tensors fill its `size`.
fn format_of(mut file: File, size: u64) -> Option<String> {
    let mut length = [0; size_of::<u64>()];
    file.read_exact(&mut length).ok()?;
    let header_bytes = Some(u64::from_le_bytes(length)).filter(|&bytes| bytes <= MAX_HEADER_BYTES)?;
    let header: Metadata = serde_json::from_reader(BufReader::new(file.take(header_bytes))).ok()?;
    let entries: &HashMap<String, String> = header.metadata().as_ref()?;
    let envelope: Envelope = serde_json::from_str(entries.get("surefoot")?).ok()?;
    let data_bytes = size.checked_sub(length.len() as u64 + header_bytes)?;
    (header.data_len() as u64 == data_bytes).then_some(envelope.format)
}
