//! Records as TensorBoard events, under the tags that Stable-Baselines3 uses.

use prost::Message;

use super::Record;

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
pub(super) fn header(wall_time: f64) -> Vec<u8> {
    framed(&Event { wall_time, step: 0, file_version: Some("brain.Event:2".into()), summary: None })
}

pub(super) fn event(record: &Record, wall_time: f64) -> Vec<u8> {
    let scalars = [
        ("rollout/ep_rew_mean", record.episode_return),
        ("rollout/ep_len_mean", record.episode_length),
        ("rollout/success_rate", record.info.get("is_success").copied()),
        ("time/fps", (record.seconds > 0.0).then(|| record.steps as f64 / record.seconds)),
        ("train/approx_kl", Some(record.kl)),
        ("train/entropy_loss", Some(-record.entropy)),
        ("train/explained_variance", record.explained_variance),
        ("train/value_loss", record.value_loss),
        ("train/learning_rate", Some(record.learning_rate)),
        ("train/std", record.action_std),
        ("train/gradient_norm", record.gradient_norm),
        ("train/is_line_search_success", record.accepted.map(f64::from)),
        ("eval/mean_reward", record.eval_return),
    ];
    let own = record
        .info
        .iter()
        .filter(|(key, _)| *key != "is_success")
        .map(|(key, &value)| (format!("info/{key}"), value));
    let all = scalars.into_iter().filter_map(|(tag, value)| Some((tag.into(), value?))).chain(own);
    let values = all.map(|(tag, value)| Scalar { tag, value: Some(value as f32) }).collect();
    framed(&Event {
        wall_time,
        step: record.steps as i64,
        file_version: None,
        summary: Some(Summary { values }),
    })
}

/// A TFRecord: the length and then the data, each with its masked checksum.
fn framed(event: &Event) -> Vec<u8> {
    let checksum =
        |bytes: &[u8]| crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes();
    let data = event.encode_to_vec();
    let length = (data.len() as u64).to_le_bytes();
    [&length[..], &checksum(&length), &data, &checksum(&data)].concat()
}
