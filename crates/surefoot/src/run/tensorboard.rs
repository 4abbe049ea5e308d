//! Records as TensorBoard events, under the tags that Stable-Baselines3 uses.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use prost::Message;
use surefoot_base::{Result, files};

use super::Record;
use super::log::Log;

/// A file's name is this, a dot and a number that rises, as TensorBoard only moves on to a later name.
const PREFIX: &str = "events.out.tfevents.surefoot";
/// By this time, any running TensorBoard has moved on from an emptied file.
const KEEP_EMPTY_FOR: Duration = Duration::from_secs(3600);

/// A run's event file, which is made when there is a record for it.
#[derive(Default)]
pub(super) struct Events(Option<Log>);

impl Events {
    /// Goes on with the newest file in `folder` if it holds the first of the `records`, and else starts a new one.
    pub fn open(folder: &Path, records: &[Record]) -> Result<Self> {
        let start = now() - records.last().map_or(0.0, |last| last.seconds);
        let (mut bytes, mut ends) = (header(start), Vec::new());
        for record in records {
            bytes.extend(event(record, start + record.seconds));
            ends.push(bytes.len() as u64);
        }
        // Written again, an event differs only in its time, which has a fixed size.
        let reopened = paths(folder).pop().and_then(|path| {
            let len = fs::metadata(&path).ok().map(|file| file.len()).filter(|len| ends.contains(len))?;
            Log::open(&path, len).ok()
        });
        let mut log = match reopened {
            Some(log) => log,
            None if records.is_empty() => {
                retire(folder);
                return Ok(Self(None));
            }
            None => new_file(folder)?,
        };
        log.append_bytes(&bytes[log.len as usize..]).map(|()| Self(Some(log)))
    }

    pub fn has_file(&self) -> bool {
        self.0.is_some()
    }

    /// Adds a whole event, or nothing.
    pub fn append(&mut self, folder: &Path, record: &Record) -> Result<()> {
        let log = match &mut self.0 {
            Some(log) => log,
            none => none.insert(new_file(folder)?),
        };
        let (before, time) = (log.len, now());
        let head = if before == 0 { header(time - record.seconds) } else { Vec::new() };
        log.append_bytes(&[head, event(record, time)].concat()).inspect_err(|_| drop(log.cut(before)))
    }
}

/// Surefoot's event files in `folder`, the newest last.
pub(super) fn paths(folder: &Path) -> Vec<PathBuf> {
    let mut paths = files::starting_with(folder, PREFIX);
    paths.retain(|path| path.ends_with(PREFIX) || number_of(path).is_some());
    paths
}

fn number_of(path: &Path) -> Option<u64> {
    path.file_name()?.to_str()?.strip_prefix(PREFIX)?.strip_prefix('.')?.parse().ok()
}

fn new_file(folder: &Path) -> Result<Log> {
    // Another machine's clock may have named the last file.
    let after = paths(folder)
        .iter()
        .filter_map(|path| number_of(path))
        .max()
        .map_or(0, |last| last.saturating_add(1));
    retire(folder);
    Log::open(&folder.join(format!("{PREFIX}.{}", after.max((now() * 1e3) as u64))), 0)
}

/// Empties the event files in `folder`. TensorBoard's Python loader never gets past a file that is deleted under it.
///
/// Failing does no harm, as the next file begins by telling TensorBoard to drop all earlier events.
pub(super) fn retire(folder: &Path) {
    for path in paths(folder) {
        let Ok(file) = fs::metadata(&path) else { continue };
        let age = file.modified().ok().and_then(|time| time.elapsed().ok());
        if file.len() > 0 {
            // Removed first, so that a copy of the folder that is made of links keeps its events.
            let _ = fs::remove_file(&path);
            let _ = File::create(&path);
        } else if age > Some(KEEP_EMPTY_FOR) {
            let _ = fs::remove_file(&path);
        }
    }
}

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

// The field numbers are those of TensorFlow's event.proto and summary.proto.
#[derive(Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(int64, tag = "2")]
    step: i64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
    #[prost(message, optional, tag = "7")]
    session_log: Option<SessionLog>,
}

#[derive(Message)]
struct SessionLog {
    #[prost(int32, tag = "1")]
    status: i32,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Scalar>,
}

#[derive(Message)]
struct Scalar {
    #[prost(string, tag = "1")]
    tag: String,
    #[prost(float, optional, tag = "2")]
    value: Option<f32>,
}

/// How an event file begins. `wall_time` counts seconds since 1970.
fn header(wall_time: f64) -> Vec<u8> {
    const START: i32 = 1;
    let version =
        framed(&Event { wall_time, file_version: Some("brain.Event:2".into()), ..Event::default() });
    let start =
        framed(&Event { wall_time, session_log: Some(SessionLog { status: START }), ..Event::default() });
    // TensorBoard drops what it has at every start but the first that it sees, and an older file may have none.
    [version, start.repeat(2)].concat()
}

fn event(record: &Record, wall_time: f64) -> Vec<u8> {
    // Every field is named, so that a new one cannot be forgotten here.
    let Record {
        steps,
        seconds,
        episode_return,
        episode_length,
        kl,
        entropy,
        action_std,
        explained_variance,
        value_loss,
        gradient_norm,
        learning_rate,
        accepted,
        eval_return,
        ref info,
        iteration: _,
        episodes: _,
        saturation: _,
        reward_min: _,
        reward_max: _,
        normalizer_kl: _,
        line_search_steps: _,
        expected_gain: _,
        gain: _,
        kl_coef: _,
        collect_seconds: _,
        restarts: _,
    } = *record;
    let scalars = [
        ("rollout/ep_rew_mean", episode_return),
        ("rollout/ep_len_mean", episode_length),
        ("rollout/success_rate", info.get("is_success").copied()),
        ("time/fps", (seconds > 0.0).then(|| steps as f64 / seconds)),
        ("train/approx_kl", Some(kl)),
        ("train/entropy_loss", Some(-entropy)),
        ("train/explained_variance", explained_variance),
        ("train/value_loss", value_loss),
        ("train/learning_rate", Some(learning_rate)),
        ("train/std", action_std),
        ("train/gradient_norm", gradient_norm),
        ("train/is_line_search_success", accepted.map(f64::from)),
        ("eval/mean_reward", eval_return),
    ];
    let own = info
        .iter()
        .filter(|(key, _)| *key != "is_success")
        .map(|(key, &value)| (format!("info/{key}"), value));
    let all = scalars.into_iter().filter_map(|(tag, value)| Some((tag.into(), value?))).chain(own);
    let values = all.map(|(tag, value)| Scalar { tag, value: Some(value as f32) }).collect();
    framed(&Event { wall_time, step: steps as i64, summary: Some(Summary { values }), ..Event::default() })
}

/// A TFRecord: the length and then the data, each with its masked checksum.
fn framed(event: &Event) -> Vec<u8> {
    let checksum =
        |bytes: &[u8]| crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes();
    let data = event.encode_to_vec();
    let length = (data.len() as u64).to_le_bytes();
    [&length[..], &checksum(&length), &data, &checksum(&data)].concat()
}
