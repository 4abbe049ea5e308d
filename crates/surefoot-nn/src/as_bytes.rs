//! For `#[serde(with)]`: numbers as one block of bytes, which is many times faster than one by one.

use bytemuck::Pod;
use serde::{Deserialize, Deserializer, Serializer};

/// Writes `values` as bytes.
pub fn serialize<S: Serializer, T: Pod>(values: &[T], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytemuck::cast_slice(values))
}

/// Reads them back.
pub fn deserialize<'de, D: Deserializer<'de>, T: Pod>(deserializer: D) -> Result<Vec<T>, D::Error> {
    <&[u8]>::deserialize(deserializer).map(bytemuck::pod_collect_to_vec)
}
