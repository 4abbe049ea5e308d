//! Gymnasium environments as [`Envs`]. Only the step is here; `_group.py` has everything that is rare.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use pyo3::exceptions::{PyException, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMapping, PyTuple};
use surefoot::env::{EnvError, EnvSpec, Envs, Frame, NoSnapshot, Outcome, Snapshot, Status};

use crate::codec::{Codec, MaskReader, Role, mask_in};
use crate::errors::{close, in_python};

/// The spaces of a Python object that describes them, and the means to convert their values.
pub struct Spaces {
    pub spec: EnvSpec,
    pub observations: Codec,
    pub actions: Codec,
}

impl Spaces {
    pub fn new(py: Python, spec: EnvSpec) -> PyResult<Self> {
        Ok(Self {
            observations: Codec::new(py, &spec.observation_space)?,
            actions: Codec::new(py, &spec.action_space)?,
            spec,
        })
    }

    pub fn of(owner: &Bound<PyAny>) -> PyResult<Self> {
        Self::new(owner.py(), pythonize::depythonize(&owner.getattr("spec")?)?)
    }
}

/// The picture of `env` in a Python group or adapter.
pub fn render(owner: &Py<PyAny>, env: usize) -> Result<Option<Frame>, EnvError> {
    in_python(|py| {
        let picture: Option<(usize, usize, Bound<PyBytes>, f64)> =
            owner.bind(py).call_method1("render", (env,))?.extract()?;
        Ok(picture.map(|(height, width, rgb, steps_per_second)| Frame {
            width,
            height,
            rgb: rgb.as_bytes().into(),
            steps_per_second,
        }))
    })
}

struct Member {
    step: Py<PyAny>,
    /// Its `action_masks` method.
    masks: Option<Py<PyAny>>,
    /// The last `info`, and the mask that was in it.
    info: Option<Py<PyAny>>,
    mask: Vec<bool>,
    has_mask: bool,
}

pub struct GymEnvs {
    group: Py<PyAny>,
    spaces: Spaces,
    origin: Vec<f64>,
    members: Vec<Member>,
    /// Whether any `action_masks` method exists, or `info` may hold masks that matter.
    reads_masks: bool,
    mask_reader: MaskReader,
    reads_lives: bool,
    restarts: u64,
    /// Counts the calls that have returned, so that another thread can tell a slow environment from a hung one.
    pub heartbeat: Arc<AtomicU64>,
}

impl GymEnvs {
    pub fn new(group: &Bound<PyAny>) -> PyResult<Self> {
        let spaces = Spaces::of(group)?;
        let reads_masks = group.getattr("action_masking")?.is_truthy()?
            && spaces.spec.action_space.elements().iter().any(|e| e.choices().is_some());
        let members = (0..group.len()?).map(|index| Member::new(group, index)).collect::<PyResult<_>>()?;
        Ok(Self {
            group: group.clone().unbind(),
            spaces,
            origin: Vec::new(),
            members,
            reads_masks,
            mask_reader: MaskReader::for_envs(),
            reads_lives: group.getattr("terminal_on_life_loss")?.is_truthy()?,
            restarts: 0,
            heartbeat: Arc::default(),
        })
    }

    /// Takes in the observation and the `info` of a reset or a step.
    fn observe(
        &mut self,
        env: usize,
        observation: &Bound<PyAny>,
        info: Bound<PyAny>,
        status: Status,
        flat: &mut [f32],
    ) -> PyResult<()> {
        self.heartbeat.fetch_add(1, Ordering::Relaxed);
        let member = &mut self.members[env];
        member.has_mask = false;
        // Nothing reads the observation of a step that terminates, so it may be any dummy.
        if status != Status::Terminated {
            self.spaces.observations.read_into(observation, None, &self.origin, flat)?;
            if self.reads_masks
                && member.masks.is_none()
                && let Some(mask) = mask_in(&info)?
            {
                let actions = &self.spaces.spec.action_space;
                member.has_mask = self.mask_reader.read(actions, &mask, None, &mut member.mask)?;
            }
        }
        member.info = Some(info.unbind());
        Ok(())
    }

    /// Calls the group's `method`, which starts an episode in `env`, perhaps in a new instance.
    fn start(
        &mut self,
        py: Python,
        method: &str,
        env: usize,
        argument: Bound<PyAny>,
        flat: &mut [f32],
    ) -> PyResult<()> {
        let group = self.group.bind(py).clone();
        let (observation, info, restarts): (Bound<PyAny>, _, u64) =
            group.call_method1(method, (env, argument))?.extract()?;
        // An `action_masks` attribute may not exist before the first reset.
        if restarts > 0 || self.members[env].info.is_none() {
            self.restarts += restarts;
            self.members[env] = Member::new(&group, env)?;
        }
        self.observe(env, &observation, info, Status::Started, flat)
            .map_err(|error| self.blame(py, env, "reset", error))
    }

    fn step_one(&mut self, py: Python, env: usize, action: &[f32], flat: &mut [f32]) -> PyResult<Outcome> {
        let action = self.spaces.actions.write(py, action, &[], Role::Action)?;
        let result = match self.members[env].step.bind(py).call1((action,)) {
            Err(error) if error.is_instance_of::<PyException>(py) => {
                self.start(py, "recover", env, error.into_value(py).into_bound(py).into_any(), flat)?;
                return Ok(Outcome { reward: 0.0, status: Status::Restarted });
            }
            result => result?,
        };
        self.unpack(env, result, flat).map_err(|error| self.blame(py, env, "step", error))
    }

    fn unpack(&mut self, env: usize, result: Bound<PyAny>, flat: &mut [f32]) -> PyResult<Outcome> {
        let values = result
            .cast_into::<PyTuple>()
            .or_else(|other| other.into_inner().cast_into::<pyo3::types::PySequence>()?.to_tuple())?;
        if values.len() != 5 {
            let hint =
                if values.len() == 4 { ", as in the old Gym API, whose `done` is now two flags" } else { "" };
            let message = format!(
                "it has {} values{hint}; return (obs, reward, terminated, truncated, info)",
                values.len()
            );
            return Err(PyValueError::new_err(message));
        }
        let item = |index| values.get_borrowed_item(index);
        let reward = read_reward(&item(1)?.to_owned())?;
        let mut status = Status::from_flags(item(2)?.is_truthy()?, item(3)?.is_truthy()?);
        let py = values.py();
        if self.reads_lives
            && status.goes_on()
            && item(4)?.call_method1(intern!(py, "get"), (intern!(py, "lost_life"),))?.is_truthy()?
        {
            status = Status::LostLife;
        }
        self.observe(env, &item(0)?.to_owned(), item(4)?.to_owned(), status, flat)?;
        Ok(Outcome { reward, status })
    }

    /// The error for a result of `method` that could not be read.
    fn blame(&self, py: Python, env: usize, method: &str, error: PyErr) -> PyErr {
        if !error.is_instance_of::<PyException>(py) {
            return error;
        }
        self.group
            .bind(py)
            .call_method1("misbehaviour", (env, method, error.into_value(py)))
            .map_or_else(|error| error, PyErr::from_value)
    }
}

/// The error for a reward of several values, and the way out.
pub const VECTOR_REWARD: &str = "the reward is a vector, and learning needs one number: weight its terms with \
    mo_gymnasium.wrappers.LinearReward or gymnasium.wrappers.TransformReward";

/// A number, or an array that holds one.
fn read_reward(reward: &Bound<PyAny>) -> PyResult<f64> {
    reward.extract().or_else(|error: PyErr| match reward.call_method0("item") {
        Ok(number) => number.extract(),
        Err(_)
            if reward.len().is_ok_and(|len| len > 1) && !reward.is_instance_of::<pyo3::types::PyString>() =>
        {
            Err(PyValueError::new_err(VECTOR_REWARD))
        }
        Err(_) => Err(error),
    })
}

impl Member {
    fn new(group: &Bound<PyAny>, index: usize) -> PyResult<Self> {
        let (step, masks) = group.call_method1("methods", (index,))?.extract()?;
        Ok(Self { step, masks, info: None, mask: Vec::new(), has_mask: false })
    }
}

impl Envs for GymEnvs {
    fn spec(&self) -> &EnvSpec {
        &self.spaces.spec
    }

    fn count(&self) -> usize {
        self.members.len()
    }

    fn set_origin(&mut self, origin: &[f64]) -> bool {
        origin.clone_into(&mut self.origin);
        true
    }

    fn reset(
        &mut self,
        envs: &[usize],
        seeds: Option<&[u64]>,
        observations: &mut [f32],
    ) -> Result<(), EnvError> {
        in_python(|py| {
            for (row, flat) in observations.chunks_mut(self.spaces.observations.width).enumerate() {
                self.start(py, "reset", envs[row], seeds.map(|seeds| seeds[row]).into_pyobject(py)?, flat)?;
            }
            Ok(())
        })
    }

    fn step(
        &mut self,
        envs: &[usize],
        actions: &[f32],
        observations: &mut [f32],
        outcomes: &mut [Outcome],
    ) -> Result<(), EnvError> {
        let rows = actions
            .chunks(self.spaces.actions.width)
            .zip(observations.chunks_mut(self.spaces.observations.width));
        in_python(|py| {
            for (row, (action, flat)) in rows.enumerate() {
                outcomes[row] = self.step_one(py, envs[row], action, flat)?;
            }
            Ok(())
        })
    }

    fn mask(&mut self, env: usize) -> Result<Option<&[bool]>, EnvError> {
        if self.members[env].masks.is_some() {
            in_python(|py| {
                let Member { masks, mask, has_mask, .. } = &mut self.members[env];
                let (reader, actions) = (&self.mask_reader, &self.spaces.spec.action_space);
                let read = masks.iter().try_for_each(|masks| {
                    reader.read(actions, &masks.bind(py).call0()?, None, mask).map(|found| *has_mask = found)
                });
                read.map_err(|error| self.blame(py, env, "action_masks", error))
            })?;
        }
        let member = &self.members[env];
        Ok(member.has_mask.then_some(&member.mask))
    }

    fn render(&mut self, env: usize) -> Result<Option<Frame>, EnvError> {
        render(&self.group, env)
    }

    fn take_restarts(&mut self) -> u64 {
        std::mem::take(&mut self.restarts)
    }

    fn episode_info(&mut self, env: usize) -> Result<Vec<(String, f64)>, EnvError> {
        in_python(|py| match self.members[env].info.as_ref().map(|info| info.bind(py)) {
            Some(info) if info.is_truthy()? => {
                self.group.bind(py).call_method1("episode_info", (info,))?.extract()
            }
            _ => Ok(Vec::new()),
        })
    }

    fn episode_info_keys(&mut self, env: usize) -> Result<Vec<String>, EnvError> {
        in_python(|py| match self.members[env].info.as_ref().map(|info| info.bind(py).cast::<PyMapping>()) {
            Some(Ok(info)) => Ok(info.keys()?.iter().filter_map(|key| key.extract().ok()).collect()),
            _ => Ok(Vec::new()),
        })
    }

    fn snapshot(&mut self, env: usize) -> Result<Snapshot, EnvError> {
        let bytes = in_python(|py| {
            let answer = self.group.bind(py).call_method1("snapshot", (env,))?;
            Ok(answer
                .cast::<PyBytes>()
                .map(|bytes| bytes.as_bytes().to_vec())
                .map_err(|_| NoSnapshot(answer.to_string())))
        })??;
        let Member { mask, has_mask, .. } = &self.members[env];
        Ok(Snapshot { numbers: mask.iter().filter(|_| *has_mask).map(|&flag| flag.into()).collect(), bytes })
    }

    fn restore(&mut self, env: usize, snapshot: &Snapshot, seed: Option<u64>) -> Result<(), EnvError> {
        in_python(|py| {
            let (group, member) = (self.group.bind(py), &mut self.members[env]);
            group.call_method1("restore", (env, PyBytes::new(py, &snapshot.bytes), seed))?;
            if member.info.is_none() {
                *member = Member::new(group, env)?;
            }
            member.mask = snapshot.numbers.iter().map(|&flag| flag != 0.0).collect();
            member.has_mask = !member.mask.is_empty();
            Ok(())
        })
    }
}

impl Drop for GymEnvs {
    fn drop(&mut self) {
        close(&self.group);
    }
}
