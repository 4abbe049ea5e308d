//! The policy file.

use std::path::Path;

use serde::{Deserialize, Serialize};
use surefoot_base::{Error, Result, files};
use surefoot_env::{EnvSpec, Space};
use surefoot_report::POLICY_FILE;

use super::networks::PolicyCode;
use super::normalizer::{Normalizer, Tails};
use super::{Architecture, Bounds, Description, Features, MAX_PARAMETERS, Policy, check_spaces};
use crate::archive::{Archive, Format, read_archive};

const FORMAT: Format = Format { name: "policy", version: 2 };
const NORMALIZER: [&str; 2] = ["normalizer.mean", "normalizer.scale"];
const TAILS: [&str; 2] = ["normalizer.tail_slope", "normalizer.shift"];
const ACTION_RANGES: [&str; 2] = ["actions.centre", "actions.radius"];

#[derive(Serialize, Deserialize)]
struct Header {
    description: Description,
    /// How many observations the normaliser has seen, if there is one.
    normalizer_count: Option<f64>,
    has_met_masks: bool,
    /// Whether the file has the normaliser's tails, and the actions' working ranges.
    has_tails: bool,
    has_action_ranges: bool,
    /// The [`Policy::frame_origin`].
    origin: Vec<f64>,
}

impl Policy {
    /// Writes the policy to one safetensors file, replacing any old one in a single step.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        files::replace(path.as_ref(), &self.to_bytes())
    }

    /// Reads a policy file, or the policy of a run folder. Nothing in it is ever run.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(path.as_ref(), PolicyCode::default())
    }

    pub(crate) fn read(path: &Path, code: PolicyCode) -> Result<Self> {
        read(path, |bytes| Self::decode(bytes, code, None))
    }

    pub(crate) fn read_description(path: &Path) -> Result<Description> {
        read(path, |bytes| Ok(open(bytes)?.1.description))
    }

    /// The spaces of the policy at `path`, which can be had without its feature function.
    pub fn read_spec(path: &Path) -> Result<EnvSpec> {
        let Description { observation_space, action_space, max_episode_steps, .. } =
            Self::read_description(path)?;
        check_spaces(&observation_space, &action_space)?;
        Ok(EnvSpec { observation_space, action_space, max_episode_steps })
    }

    /// The content of the policy's file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut archive = Archive::default();
        archive.put_model("", &*self.model);
        let normalizer = self.encoder.normalizer.as_ref();
        let tails = normalizer.and_then(|normalizer| normalizer.tails.as_ref());
        let ranges = self.bounds.is_fitted().then(|| self.bounds.scaling(0..self.layout.action_width));
        for (names, pair) in [
            (NORMALIZER, normalizer.map(|normalizer| [&normalizer.mean, &normalizer.scale])),
            (TAILS, tails.map(|tails| [&tails.slope, &tails.shift])),
            (ACTION_RANGES, ranges.as_ref().map(<[_; 2]>::each_ref)),
        ] {
            for (name, values) in names.into_iter().zip(pair.into_iter().flatten()) {
                archive.put_floats(name, &[values.len()], values);
            }
        }
        if let Some(Features::Array { shape, values }) = self.encoder.user_features() {
            archive.put_floats("features", shape, values);
        }
        archive.write(
            FORMAT,
            &Header {
                description: Description::clone(&self.description),
                normalizer_count: normalizer.map(|normalizer| normalizer.count),
                has_tails: tails.is_some(),
                has_action_ranges: ranges.is_some(),
                origin: self.frame_origin().into(),
                has_met_masks: self.has_met_masks,
            },
        )
    }

    /// The inverse of [`Policy::to_bytes`], in the memory of an `earlier` version of that policy if there is one.
    pub(crate) fn decode(bytes: &[u8], code: PolicyCode, earlier: Option<Self>) -> Result<Self> {
        let (archive, header) = open(bytes)?;
        let Header { description, normalizer_count, has_met_masks, has_tails, has_action_ranges, origin } =
            header;
        let mut array = None;
        if let Architecture::FeatureArray { count } = description.architecture {
            let values =
                |space: &Space| space.check().ok().and_then(|()| space.elements()[0].choices()).unwrap_or(0);
            let shape = [values(&description.observation_space), values(&description.action_space), count];
            array = Some(Features::from_array(
                shape,
                archive.floats("features", &shape).map_err(Error::damaged)?,
            )?);
        }
        let code = PolicyCode { features: array.as_ref().or(code.features), ..code };
        let is_same = |policy: &Self| {
            *policy.description == description
                && (has_action_ranges || !policy.bounds.is_fitted())
                && (normalizer_count.is_some() || policy.encoder.normalizer.is_none())
        };
        let mut policy = match earlier.filter(is_same) {
            Some(policy) => policy,
            None => Self::build(description, code, None, archive.capacity().min(MAX_PARAMETERS))?,
        };
        archive.fill_model("", &mut *policy.model).map_err(Error::damaged)?;
        policy.has_met_masks = has_met_masks;
        let pair = |names: [&str; 2], len: usize| {
            let [first, second] = names.map(|name| archive.floats(name, &[len]).map_err(Error::damaged));
            Ok::<_, Error>([first?, second?])
        };
        if let Some(count) = normalizer_count {
            let width = policy.encoder.raw_width();
            let [mean, scale] = pair(NORMALIZER, width)?;
            let tails = has_tails.then(|| pair(TAILS, width)).transpose()?;
            let tails = tails.map(|[slope, shift]| Tails { slope, shift });
            policy.set_normalizer(Normalizer { count, mean, scale, tails });
        }
        if ![0, policy.frame_space().width()].contains(&origin.len()) {
            return Err(Error::damaged("its origin does not fit its observations"));
        }
        policy.set_origin(origin);
        if has_action_ranges {
            let bounds =
                Bounds::fitted(policy.action_space(), pair(ACTION_RANGES, policy.layout.action_width)?);
            policy.bounds = bounds.ok_or_else(|| Error::damaged("the range of an action is empty"))?.into();
        }
        Ok(policy)
    }
}

fn read<T>(path: &Path, decode: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let path = if path.is_dir() { &path.join(POLICY_FILE) } else { path };
    decode(&read_archive(path, FORMAT.name)?).map_err(|error| error.in_file(path))
}

fn open(bytes: &[u8]) -> Result<(Archive<'_>, Header)> {
    Archive::read(FORMAT, bytes, super::version_1::upgrade_header).map_err(Error::damaged)
}
