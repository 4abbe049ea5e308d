//! The container of policy and checkpoint files: safetensors with a JSON header and a checksum.

mod header;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::ops::Deref;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use surefoot_nn::{Buffer, FixedTensor, Model, TensorLayout};

pub(crate) use header::read_archive;

/// One key for the whole header, because safetensors writes several in a random order.
const HEADER_KEY: &str = "surefoot";
const CHECKSUM: &str = "checksum";
/// The layer that follows a user's critic. Version 1 had none, and with zeros it changes no output.
const OUTPUT_SCALE: &str = "output_scale";

/// A kind of file, and the newest version of it.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    pub name: &'static str,
    pub version: u64,
}

#[derive(Serialize, Deserialize)]
struct Envelope<Header> {
    format: String,
    version: u64,
    content: Header,
}

/// A type, a shape and the bytes.
type Tensor<'a> = (Dtype, Vec<usize>, Data<'a>);

enum Data<'a> {
    Bytes(Cow<'a, [u8]>),
    Floats(Vec<f32>),
}

impl Deref for Data<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Floats(floats) => bytemuck::cast_slice(floats),
        }
    }
}

/// Named tensors, on their way to or from a file.
#[derive(Default)]
pub(crate) struct Archive<'a> {
    tensors: BTreeMap<String, Tensor<'a>>,
    /// The version of the format that it was read from.
    pub version: u64,
}

impl<'a> Archive<'a> {
    pub fn put_floats(&mut self, name: &str, shape: &[usize], values: &[f32]) {
        self.tensors.insert(name.into(), (Dtype::F32, shape.into(), Data::Floats(values.into())));
    }

    pub fn put_bytes(&mut self, name: &str, bytes: Vec<u8>) {
        self.tensors.insert(name.into(), (Dtype::U8, vec![bytes.len()], Data::Bytes(bytes.into())));
    }

    /// Stores `flat`, which has the layout of `model`'s parameters, as that model's tensors.
    pub fn put_like(&mut self, prefix: &str, model: &dyn Model, flat: &[f32]) {
        for tensor in model.tensors() {
            let values = Data::Floats(tensor.read(flat));
            self.tensors.insert(format!("{prefix}{}", tensor.name), (Dtype::F32, tensor.shape, values));
        }
    }

    /// Stores all of `model`: its parameters and its fixed tensors.
    pub fn put_model(&mut self, prefix: &str, model: &'a dyn Model) {
        self.put_like(prefix, model, model.parameters());
        for FixedTensor { name, dtype, shape, bytes } in model.fixed_tensors() {
            let dtype =
                serde_json::from_value(dtype.as_str().into()).expect("engines use safetensors' names");
            self.tensors.insert(format!("{prefix}{name}"), (dtype, shape.clone(), Data::Bytes(bytes.into())));
        }
    }

    /// The inverse of [`Archive::put_model`], for a `model` that has just been built.
    pub fn fill_model(&self, prefix: &str, model: &mut dyn Model) -> Result<(), String> {
        let (tensors, mut filled) = (model.tensors(), Ok(()));
        model.edit(&mut |flat| filled = self.fill(prefix, &tensors, flat));
        filled?;
        let stored = |FixedTensor { name, shape, .. }: &FixedTensor| match self
            .tensors
            .get(&format!("{prefix}{name}"))
        {
            Some((dtype, found, bytes)) if found == shape => Ok(FixedTensor {
                name: name.clone(),
                dtype: dtype.to_string(),
                shape: shape.clone(),
                bytes: bytes.to_vec(),
            }),
            _ => Err(format!("it has no tensor `{prefix}{name}` of shape {shape:?}")),
        };
        let fixed: Vec<_> = model.fixed_tensors().iter().map(stored).collect::<Result<_, _>>()?;
        model.restore_fixed_tensors(&fixed).map_err(|failure| failure.to_string())
    }

    fn checked(&self, name: &str, shape: &[usize]) -> Result<Cow<'_, [[u8; 4]]>, String> {
        let values: Cow<[_]> = match self.tensors.get(name) {
            Some((Dtype::F32, found, bytes)) if found == shape => bytes.as_chunks().0.into(),
            // A parameter of a user's module that was frozen when it was saved.
            Some((Dtype::F64, found, bytes)) if found == shape => bytes
                .as_chunks()
                .0
                .iter()
                .map(|&wide| (f64::from_le_bytes(wide) as f32).to_le_bytes())
                .collect(),
            _ => return Err(format!("it has no float32 tensor `{name}` of shape {shape:?}")),
        };
        let is_finite = values.iter().fold(true, |all, &value| all & f32::from_le_bytes(value).is_finite());
        if is_finite { Ok(values) } else { Err(format!("`{name}` is not finite")) }
    }

    pub fn floats(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, String> {
        Ok(self.checked(name, shape)?.iter().map(|&value| f32::from_le_bytes(value)).collect())
    }

    pub fn bytes(&self, name: &str) -> Result<&[u8], String> {
        self.tensors
            .get(name)
            .map(|(_, _, bytes)| &bytes[..])
            .ok_or_else(|| format!("it has no tensor `{name}`"))
    }

    /// The inverse of [`Archive::put_like`].
    pub fn get_like(&self, prefix: &str, model: &dyn Model) -> Result<Buffer, String> {
        let mut flat = Buffer::zeros(model.parameters().len());
        self.fill(prefix, &model.tensors(), &mut flat).map(|()| flat)
    }

    /// Writes the `tensors` into their places in `flat`.
    pub fn fill(&self, prefix: &str, tensors: &[TensorLayout], flat: &mut [f32]) -> Result<(), String> {
        tensors.iter().try_for_each(|tensor| {
            let name = format!("{prefix}{}", tensor.name);
            if self.version == 1 && tensor.name == OUTPUT_SCALE && !self.tensors.contains_key(&name) {
                tensor.each_element(|_, position| flat[position] = 0.0);
                return Ok(());
            }
            let values = &*self.checked(&name, &tensor.shape)?;
            tensor.each_element(|index, position| flat[position] = f32::from_le_bytes(values[index]));
            Ok(())
        })
    }

    /// How many floats the tensors could hold. A header that describes more is wrong.
    pub fn capacity(&self) -> usize {
        self.tensors.values().map(|(_, _, bytes)| bytes.len() / size_of::<f32>()).sum()
    }

    fn checksum(&self, header: &str) -> [u8; 4] {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(header.as_bytes());
        self.tensors.values().for_each(|(_, _, bytes)| hasher.update(bytes));
        hasher.finalize().to_le_bytes()
    }

    pub fn write(mut self, format: Format, content: &impl Serialize) -> Vec<u8> {
        let envelope = Envelope { format: format.name.into(), version: format.version, content };
        let header = serde_json::to_string(&envelope).expect("headers have only string keys");
        self.put_bytes(CHECKSUM, self.checksum(&header).into());
        let views = self.tensors.iter().map(|(name, (dtype, shape, bytes))| {
            (name, TensorView::new(*dtype, shape.clone(), bytes).expect("the shape was taken from the data"))
        });
        safetensors::serialize(views, Some(HashMap::from([(HEADER_KEY.into(), header)])))
            .expect("spaces are limited to what a header can hold")
    }

    /// Opens the bytes of a file, or says why they are not a whole one of this `format`.
    ///
    /// `upgrade` turns the header of version 1 into today's.
    pub fn read<Header: DeserializeOwned>(
        format: Format,
        bytes: &'a [u8],
        upgrade: fn(&mut Value),
    ) -> Result<(Self, Header), String> {
        let Format { name, version } = format;
        let damaged = |reason: &dyn std::fmt::Display| {
            format!("not a Surefoot {name} file, or a truncated or corrupted one ({reason})")
        };
        let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(|error| damaged(&error))?;
        let header = metadata
            .metadata()
            .as_ref()
            .and_then(|map| map.get(HEADER_KEY))
            .ok_or_else(|| damaged(&"no header"))?;
        let envelope: Envelope<serde::de::IgnoredAny> =
            serde_json::from_str(header).map_err(|error| damaged(&error))?;
        if envelope.format != name {
            return Err(format!("this is a {} file, not a {name} file", envelope.format));
        }
        if envelope.version > version {
            let found = envelope.version;
            return Err(format!(
                "it has the newer format version {found}, and this Surefoot reads up to {version}: upgrade it"
            ));
        }
        let tensors = SafeTensors::deserialize(bytes).map_err(|error| damaged(&error))?;
        let views = tensors.iter().map(|(name, view)| {
            (name.into(), (view.dtype(), view.shape().into(), Data::Bytes(view.data().into())))
        });
        let mut archive = Self { tensors: views.collect(), version: envelope.version };
        let stored = archive.tensors.remove(CHECKSUM).map(|(_, _, bytes)| bytes);
        // A fuzzer cannot guess checksums, and would never reach what lies behind them.
        if stored.as_deref() != Some(&archive.checksum(header)) && !cfg!(fuzzing) {
            return Err(damaged(&"the checksum does not match"));
        }
        let content = if archive.version == 1 {
            serde_json::from_str(header).and_then(|mut envelope: Envelope<Value>| {
                upgrade(&mut envelope.content);
                serde_json::from_value(envelope.content)
            })
        } else {
            serde_json::from_str(header).map(|envelope: Envelope<Header>| envelope.content)
        };
        Ok((archive, content.map_err(|error| damaged(&error))?))
    }
}

/// Adds each entry of the object `entries` that the object `header` lacks.
pub(crate) fn add_missing(header: &mut Value, entries: Value) {
    if let (Value::Object(header), Value::Object(entries)) = (header, entries) {
        for (key, value) in entries {
            header.entry(key).or_insert(value);
        }
    }
}
