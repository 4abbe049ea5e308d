//! Acting, scoring and saving.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::{PyBytes, PyFloat};
use pythonize::pythonize;
use surefoot::env::{EnvSpec, FrameStack};
use surefoot::{EvalOptions, Number, Predictor};

use crate::codec::{Codec, Role, read_mask};
use crate::envs::Spaces;
use crate::errors::to_python;
use crate::signals::detached;
use crate::source::Source;
use crate::user_code::Code;

/// A batch this large is worth releasing the GIL for.
const LARGE_BATCH: usize = 256;

#[pyclass(frozen, module = "surefoot._native")]
pub struct Policy {
    predictor: Mutex<Predictor>,
    pub spaces: Arc<Spaces>,
    /// For single frames, if the policy sees stacks of them.
    frames: Option<Arc<(Codec, FrameStack)>>,
}

#[derive(Clone, Copy)]
struct Request<'a> {
    masks: Option<&'a [bool]>,
    deterministic: bool,
}

impl Policy {
    pub fn new(py: Python, policy: surefoot::Policy) -> PyResult<Self> {
        let spec = EnvSpec {
            observation_space: policy.observation_space().clone(),
            action_space: policy.action_space().clone(),
            max_episode_steps: None,
        };
        let frames = policy
            .frame_stack()
            .map(|stack| Codec::new(py, policy.frame_space()).map(|codec| (codec, stack.clone()).into()));
        Ok(Self {
            frames: frames.transpose()?,
            spaces: Spaces::new(py, spec)?.into(),
            predictor: Predictor::new(policy).into(),
        })
    }

    pub fn predictor(&self, py: Python) -> MutexGuard<'_, Predictor> {
        self.predictor.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
    }

    /// If `observation` is one frame or a batch of frames: the stacks that follow `state`, and the batch's size.
    fn stack_frames(
        &self,
        observation: &Bound<PyAny>,
        state: &Bound<PyAny>,
        starts: &Bound<PyAny>,
    ) -> PyResult<Option<(Vec<f32>, Option<usize>)>> {
        let (Some((codec, stack)), mut frames) = (self.frames.as_deref(), Vec::new()) else {
            return Ok(None);
        };
        let Ok(rows) = codec.read(observation, &mut frames) else { return Ok(None) };
        let (count, width, mut flags) = (rows.unwrap_or(1), self.spaces.observations.width, Vec::new());
        if !starts.is_none() {
            read_mask(&starts.py().import("numpy")?.call_method1("ravel", (starts,))?, &mut flags)?;
        }
        // A batch of as many frames as a stack has looks like one stack, unless more is said about it.
        if frames.len() == width && state.is_none() && flags.len() != count {
            return Ok(None);
        }
        let state: Option<PyReadonlyArray1<f32>> = state.extract()?;
        let previous = state.as_ref().map(|state| state.as_slice()).transpose()?;
        if previous.is_some_and(|previous| previous.len() != count * width)
            || ![0, count].contains(&flags.len())
        {
            return Err(PyValueError::new_err(format!(
                "state and episode_start must be for {count} observation(s)"
            )));
        }
        let mut stacks = vec![0.0; count * width];
        for (row, (frame, to)) in frames.chunks(codec.width).zip(stacks.chunks_mut(width)).enumerate() {
            let before =
                previous.filter(|_| flags.get(row) != Some(&true)).map(|all| &all[row * width..][..width]);
            stack.push(before, frame, to);
        }
        Ok(Some((stacks, rows)))
    }

    fn act<'py, T: Number>(
        &self,
        py: Python<'py>,
        observations: &[T],
        rows: Option<usize>,
        Request { masks, deterministic }: Request,
    ) -> PyResult<Bound<'py, PyAny>> {
        let predictor = &mut *self.predictor(py);
        let actions = match rows {
            Some(LARGE_BATCH..) => py.detach(|| predictor.predict(observations, masks, deterministic)),
            _ => predictor.predict(observations, masks, deterministic),
        };
        self.spaces.actions.write(py, actions.map_err(to_python)?, rows.as_slice(), Role::Action)
    }

    fn frozen(&self, py: Python) -> surefoot::Policy {
        self.predictor(py).policy().clone()
    }
}

/// Flat observations, and the size of the batch if they are one.
fn read_observations(spaces: &Spaces, observation: &Bound<PyAny>) -> PyResult<(Vec<f32>, Option<usize>)> {
    let mut flat = Vec::new();
    spaces.observations.read(observation, &mut flat).map(|rows| (flat, rows))
}

fn read_masks(masks: Option<Bound<PyAny>>) -> PyResult<Option<Vec<bool>>> {
    let mut flags = Vec::new();
    Ok(masks.map(|masks| read_mask(&masks, &mut flags)).transpose()?.map(|()| flags))
}

/// A float for one observation, and an array for a batch.
fn per_row(py: Python, values: Vec<f32>, rows: Option<usize>) -> Bound<PyAny> {
    if rows.is_some() {
        PyArray1::from_vec(py, values).into_any()
    } else {
        PyFloat::new(py, values[0].into()).into_any()
    }
}

#[pymethods]
impl Policy {
    #[staticmethod]
    fn load(py: Python, path: PathBuf, code: &Code) -> PyResult<Self> {
        Self::new(py, detached(py, |_| surefoot::Policy::load_with(&path, &code.0))?)
    }

    /// The spaces in a policy file, which a feature function has to be bound to before the file can be loaded.
    #[staticmethod]
    fn spaces_in(py: Python, path: PathBuf) -> PyResult<Bound<PyAny>> {
        Ok(pythonize(py, &surefoot::Policy::read_spec(&path).map_err(to_python)?)?)
    }

    #[staticmethod]
    fn from_bytes(py: Python, bytes: &[u8], code: &Code) -> PyResult<Self> {
        Self::new(py, surefoot::Policy::from_bytes(bytes, &code.0).map_err(to_python)?)
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> (Bound<'py, PyBytes>, Option<Py<PyAny>>) {
        let policy = self.frozen(py);
        (PyBytes::new(py, &policy.to_bytes()), crate::user_code::python_function(py, policy.features()))
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        let policy = self.frozen(py);
        detached(py, |_| policy.save(path))
    }

    fn export_onnx(&self, py: Python, path: PathBuf, masks: Option<bool>) -> PyResult<()> {
        let policy = self.frozen(py);
        detached(py, |_| policy.export_onnx(path, masks))
    }

    fn copy(&self, py: Python) -> Self {
        Self {
            predictor: Predictor::new(self.frozen(py)).into(),
            spaces: Arc::clone(&self.spaces),
            frames: self.frames.clone(),
        }
    }

    fn spec<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.spaces.spec)?)
    }

    fn parameters<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f32>> {
        PyArray1::from_vec(py, self.predictor(py).policy().parameters())
    }

    /// The action and the state.
    fn predict<'py>(
        &self,
        observation: &Bound<'py, PyAny>,
        mut state: Bound<'py, PyAny>,
        starts: &Bound<PyAny>,
        deterministic: bool,
        masks: Option<Bound<PyAny>>,
    ) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
        let (py, masks) = (observation.py(), read_masks(masks)?);
        let (request, codec) =
            (Request { masks: masks.as_deref(), deterministic }, &self.spaces.observations);
        let action = if let Some((stacks, rows)) = self.stack_frames(observation, &state, starts)? {
            state = PyArray1::from_slice(py, &stacks).into_any();
            self.act(py, &stacks, rows, request)
        } else if let Some((batch, rows)) = codec.borrow::<f32>(observation) {
            self.act(py, batch.as_slice()?, Some(rows), request)
        } else if let Some((batch, rows)) = codec.borrow::<f64>(observation) {
            self.act(py, batch.as_slice()?, Some(rows), request)
        } else if let Some((batch, rows)) = codec.borrow::<u8>(observation) {
            self.act(py, batch.as_slice()?, Some(rows), request)
        } else {
            let (flat, rows) = read_observations(&self.spaces, observation)?;
            self.act(py, &flat, rows, request)
        };
        Ok((action?, state))
    }

    fn log_prob<'py>(
        &self,
        observation: &Bound<'py, PyAny>,
        action: &Bound<PyAny>,
        masks: Option<Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, (flat, rows), mut actions) =
            (observation.py(), read_observations(&self.spaces, observation)?, Vec::new());
        if self.spaces.actions.read(action, &mut actions)?.unwrap_or(1) != rows.unwrap_or(1) {
            return Err(PyValueError::new_err("there must be as many actions as observations"));
        }
        let log_probs =
            self.predictor(py).log_prob(&flat, &actions, read_masks(masks)?.as_deref()).map_err(to_python)?;
        Ok(per_row(py, log_probs, rows))
    }

    /// The evaluation, and what to tell the user about it.
    fn evaluate<'py>(
        &self,
        source: &Bound<'py, Source>,
        episodes: usize,
        seed: u64,
        deterministic: bool,
        max_episode_steps: Option<u64>,
        video: Option<PathBuf>,
    ) -> PyResult<(Bound<'py, PyAny>, Option<String>)> {
        let (py, env, options) =
            (source.py(), &source.get().0, EvalOptions { episodes, seed, deterministic, max_episode_steps });
        let policy = self.frozen(py);
        let result = detached(py, |watch| match video {
            Some(path) => {
                surefoot::video::play(&policy, env, options, &path, watch).map(|(result, _)| result)
            }
            None => surefoot::evaluate(&policy, env, options, watch),
        })?;
        Ok((pythonize(py, &result)?, result.notice()))
    }
}

#[pyclass(frozen, module = "surefoot._native")]
pub struct ValueFunction(pub surefoot::ValueFunction, pub Arc<Spaces>);

#[pymethods]
impl ValueFunction {
    fn parameters<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f32>> {
        PyArray1::from_vec(py, self.0.parameters())
    }

    fn values<'py>(&self, observation: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (flat, rows) = read_observations(&self.1, observation)?;
        Ok(per_row(observation.py(), self.0.values(&flat).map_err(to_python)?, rows))
    }

    fn action_values<'py>(&self, observation: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (flat, rows) = read_observations(&self.1, observation)?;
        let values = self.0.action_values(&flat).map_err(to_python)?;
        let shape: Vec<usize> = rows.into_iter().chain([values.len() / rows.unwrap_or(1).max(1)]).collect();
        Ok(PyArray1::from_vec(observation.py(), values).reshape(shape)?.into_any())
    }
}
