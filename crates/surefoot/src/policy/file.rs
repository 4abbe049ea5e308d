//! The policy file.

use std::path::Path;

use serde::{Deserialize, Serialize};
use surefoot_env::{EnvSpec, Space};

use super::normalizer::Normalizer;
use super::{Architecture, Description, Features, MAX_PARAMETERS, Policy, check_spaces};
use crate::archive::{self, Archive, Format};
use crate::error::{Error, Result};
use crate::files;
use crate::run::POLICY_FILE;
use crate::user_code::UserCode;

const FORMAT: Format = Format { name: "policy", version: 1 };

#[derive(Serialize, Deserialize)]
struct Header {
    description: Description,
    /// How many observations the normaliser has seen, if there is one.
    normalizer_count: Option<f64>,
    #[serde(default)]
    has_met_masks: bool,
}

impl Policy {
    /// Writes the policy to one safetensors file, replacing any old one in a single step.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        files::replace(path.as_ref(), &self.to_bytes())
    }

    /// Reads a policy file, or the policy of a run folder. Nothing in it is ever run.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(path.as_ref(), &UserCode::default())
    }

    /// Like [`Policy::load`], for a policy that may need the user's feature function or network.
    pub fn load_with(path: &Path, code: &UserCode) -> Result<Self> {
        read(path, |bytes| Self::from_bytes(bytes, code))
    }

    /// The spaces of the policy at `path`, which can be had without its feature function.
    pub fn read_spec(path: &Path) -> Result<EnvSpec> {
        let header: Header = read(path, |bytes| Ok(Archive::read(FORMAT, bytes).map_err(Error::damaged)?.1))?;
        let Description { observation_space, action_space, max_episode_steps, .. } = header.description;
        check_spaces(&observation_space, &action_space)?;
        Ok(EnvSpec { observation_space, action_space, max_episode_steps })
    }

    /// The content of the policy's file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut archive = Archive::default();
        archive.put_like("", &*self.model, self.model.parameters());
        if let Some(Normalizer { mean, scale, .. }) = &self.encoder.normalizer {
            archive.put_floats("normalizer.mean", &[mean.len()], mean);
            archive.put_floats("normalizer.scale", &[scale.len()], scale);
        }
        if let Some(Features::Array { shape, values }) = self.encoder.user_features() {
            archive.put_floats("features", shape, values);
        }
        let normalizer_count = self.encoder.normalizer.as_ref().map(|normalizer| normalizer.count);
        archive.write(
            FORMAT,
            &Header {
                description: Description::clone(&self.description),
                normalizer_count,
                has_met_masks: self.has_met_masks,
            },
        )
    }

    /// The inverse of [`Policy::to_bytes`].
    pub fn from_bytes(bytes: &[u8], code: &UserCode) -> Result<Self> {
        Self::from_bytes_over(bytes, code, None)
    }

    /// The same in the memory of an `earlier` version of that policy, if there is one.
    pub(crate) fn from_bytes_over(bytes: &[u8], code: &UserCode, earlier: Option<Self>) -> Result<Self> {
        let mut code = code.clone();
        let (archive, Header { description, normalizer_count, has_met_masks }) =
            Archive::read(FORMAT, bytes).map_err(Error::damaged)?;
        if let Architecture::FeatureArray { count } = description.architecture {
            let values =
                |space: &Space| space.check().ok().and_then(|()| space.elements()[0].choices()).unwrap_or(0);
            let shape = [values(&description.observation_space), values(&description.action_space), count];
            code.features = Some(Features::from_array(
                shape,
                archive.floats("features", &shape).map_err(Error::damaged)?,
            )?);
        }
        let is_same = |policy: &Self| {
            *policy.description == description
                && (normalizer_count.is_some() || policy.encoder.normalizer.is_none())
        };
        let mut policy = match earlier.filter(is_same) {
            Some(policy) => policy,
            None => Self::build(description, &code, None, archive.capacity().min(MAX_PARAMETERS))?,
        };
        let (tensors, mut filled) = (policy.model.tensors(), Ok(()));
        policy.model.edit(&mut |flat| filled = archive.fill("", &tensors, flat));
        filled.map_err(Error::damaged)?;
        policy.has_met_masks = has_met_masks;
        if let Some(count) = normalizer_count {
            let vector = |name| archive.floats(name, &[policy.encoder.raw_width()]).map_err(Error::damaged);
            let (mean, scale) = (vector("normalizer.mean")?, vector("normalizer.scale")?);
            policy.set_normalizer(Normalizer { count, mean, scale });
        }
        Ok(policy)
    }
}

fn read<T>(path: &Path, decode: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let path = if path.is_dir() { &path.join(POLICY_FILE) } else { path };
    decode(&files::read(path, archive::MAX_BYTES)?).map_err(|error| error.in_file(path))
}
