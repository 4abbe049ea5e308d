//! Acting, scoring and saving.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::{PyBytes, PyEllipsis, PyFloat};
use pythonize::pythonize;
use surefoot::env::{EnvSpec, FrameStack, random};
use surefoot::{EvalOptions, Number, Predictor, Relative};

use crate::codec::{Codec, MaskReader, Role};
use crate::envs::Spaces;
use crate::errors::to_python;
use crate::signals::detached;
use crate::source::Source;
use crate::user_code::Code;

/// A batch this large is worth releasing the GIL for.
const LARGE_BATCH: usize = 256;

/// Tells this process from the one that it was forked from, and from that one's other forks.
static FORK: AtomicU64 = AtomicU64::new(0);

#[pyclass(frozen, module = "surefoot._native")]
pub struct Policy {
    predictor: Mutex<Predictor>,
    /// The [`FORK`] that the predictor's random stream belongs to.
    fork: AtomicU64,
    /// Whether that stream is still the one that every policy with this seed starts with.
    has_common_stream: AtomicBool,
    mask_reader: MaskReader,
    pub spaces: Arc<Spaces>,
    /// For single frames, if the policy sees stacks of them.
    frames: Option<Arc<(Codec, FrameStack)>>,
}

#[derive(Clone, Copy)]
struct Request<'a, 'py> {
    masks: &'a Bound<'py, PyAny>,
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
            fork: FORK.load(Ordering::Relaxed).into(),
            has_common_stream: true.into(),
            mask_reader: MaskReader::for_arguments(),
        })
    }

    pub fn predictor(&self, py: Python) -> MutexGuard<'_, Predictor> {
        let mut predictor = self.predictor.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner);
        let fork = FORK.load(Ordering::Relaxed);
        if self.fork.load(Ordering::Relaxed) != fork {
            self.fork.store(fork, Ordering::Relaxed);
            branch(&mut predictor, fork);
        }
        predictor
    }

    fn read_masks(&self, masks: &Bound<PyAny>, rows: Option<usize>) -> PyResult<Option<Vec<bool>>> {
        let mut flags = Vec::new();
        let found = !is_left_out(masks)
            && self.mask_reader.read(&self.spaces.spec.action_space, masks, rows, &mut flags)?;
        Ok(found.then_some(flags))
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
        let origin = self.predictor(observation.py()).policy().frame_origin().to_vec();
        let Ok(rows) = codec.read(observation, &origin, &mut frames) else { return Ok(None) };
        let (count, width, mut flags) = (rows.unwrap_or(1), self.spaces.observations.width, Vec::new());
        if !starts.is_none() {
            let starts = starts.py().import("numpy")?.call_method1("ravel", (starts,))?;
            flags = starts.call_method1("astype", ("bool",))?.cast::<PyArray1<bool>>()?.to_vec()?;
        }
        let has_state = !state.is_none() && !is_left_out(state);
        // A batch of as many frames as a stack has looks like one stack, unless more is said about it.
        if frames.len() == width && !has_state && flags.len() != count {
            return Ok(None);
        }
        if is_left_out(state) && (flags.is_empty() || flags.contains(&false)) {
            return Err(PyTypeError::new_err(
                "this policy sees a stack of frames, so with single frames predict needs `state`: the one that it \
                 last returned, or state=None at the start of an episode",
            ));
        }
        let state = has_state
            .then(|| state.extract::<PyReadonlyArray1<f32>>())
            .transpose()
            .map_err(|_| PyTypeError::new_err("state must be None, or the one that predict last returned"))?;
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
        let flags = self.read_masks(masks, rows)?;
        let predictor = &mut *self.predictor(py);
        if is_left_out(masks) && predictor.policy().needs_masks() {
            return Err(PyTypeError::new_err(
                "this policy was trained with action masks, and has learned nothing about the actions that they \
                 forbade, so predict needs `action_masks`: the environment's mask, or action_masks=None to allow \
                 every action. surefoot.evaluate passes masks by itself",
            ));
        }
        let masks = flags.as_deref();
        let actions = match rows {
            Some(LARGE_BATCH..) => py.detach(|| predictor.predict(observations, masks, deterministic)),
            _ => predictor.predict(observations, masks, deterministic),
        };
        self.spaces.actions.write(py, actions.map_err(to_python)?, rows.as_slice(), Role::Action)
    }

    fn read_observations(&self, observation: &Bound<PyAny>) -> PyResult<(Vec<Relative>, Option<usize>)> {
        // A copy, since reading may run Python code that uses this policy.
        let origin = self.predictor(observation.py()).policy().origin().to_vec();
        read_observations(&self.spaces, &origin, observation)
    }

    fn frozen(&self, py: Python) -> surefoot::Policy {
        self.predictor(py).policy().clone()
    }
}

/// Flat observations less the `origin`, and the size of the batch if they are one.
fn read_observations(
    spaces: &Spaces,
    origin: &[f64],
    observation: &Bound<PyAny>,
) -> PyResult<(Vec<Relative>, Option<usize>)> {
    let mut flat = Vec::new();
    spaces.observations.read(observation, origin, &mut flat).map(|rows| (relative(flat), rows))
}

fn relative(flat: Vec<f32>) -> Vec<Relative> {
    flat.into_iter().map(Relative).collect()
}

/// Whether the caller gave no such argument, which is not the same as giving `None`.
fn is_left_out(argument: &Bound<PyAny>) -> bool {
    argument.is_exact_instance_of::<PyEllipsis>()
}

/// Moves `predictor` to stream `index` under its seed. Its clones have those counted from the other end.
fn branch(predictor: &mut Predictor, index: u64) {
    predictor.reseed(random::derive(predictor.seed(), !index));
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
            predictor: self.predictor(py).clone().into(),
            fork: FORK.load(Ordering::Relaxed).into(),
            has_common_stream: false.into(),
            mask_reader: MaskReader::for_arguments(),
            spaces: Arc::clone(&self.spaces),
            frames: self.frames.clone(),
        }
    }

    /// Gives it the random stream with the number that `stream` returns, unless it has one of its own.
    fn separate(&self, stream: &Bound<PyAny>) -> PyResult<()> {
        if self.has_common_stream.swap(false, Ordering::Relaxed) {
            let index = random::derive(FORK.load(Ordering::Relaxed), stream.call0()?.extract()?);
            branch(&mut self.predictor(stream.py()), index);
        }
        Ok(())
    }

    fn reseed(&self, py: Python, seed: u64) {
        self.predictor(py).reseed(seed);
    }

    /// Says that this process is its parent's fork number `index`.
    #[staticmethod]
    fn enter_fork(index: u64) {
        FORK.store(random::derive(FORK.load(Ordering::Relaxed), !index), Ordering::Relaxed);
    }

    fn needs_masks(&self, py: Python) -> bool {
        self.predictor(py).policy().needs_masks()
    }

    fn spec<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.spaces.spec)?)
    }

    fn parameters<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f32>> {
        PyArray1::from_vec(py, self.predictor(py).policy().parameters())
    }

    /// The action and the state. An argument that the caller left out is `...`.
    fn predict<'py>(
        &self,
        observation: &Bound<'py, PyAny>,
        mut state: Bound<'py, PyAny>,
        starts: &Bound<PyAny>,
        deterministic: bool,
        masks: &Bound<PyAny>,
    ) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
        let (py, request, codec) =
            (observation.py(), Request { masks, deterministic }, &self.spaces.observations);
        let action = if let Some((stacks, rows)) = self.stack_frames(observation, &state, starts)? {
            state = PyArray1::from_slice(py, &stacks).into_any();
            self.act(py, &relative(stacks), rows, request)
        } else if let Some((batch, rows)) = codec.borrow::<f32>(observation) {
            self.act(py, batch.as_slice()?, Some(rows), request)
        } else if let Some((batch, rows)) = codec.borrow::<f64>(observation) {
            self.act(py, batch.as_slice()?, Some(rows), request)
        } else if let Some((batch, rows)) = codec.borrow::<u8>(observation) {
            self.act(py, batch.as_slice()?, Some(rows), request)
        } else {
            let (flat, rows) = self.read_observations(observation)?;
            self.act(py, &flat, rows, request)
        };
        Ok((action?, if is_left_out(&state) { py.None().into_bound(py) } else { state }))
    }

    fn log_prob<'py>(
        &self,
        observation: &Bound<'py, PyAny>,
        action: &Bound<PyAny>,
        masks: &Bound<PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, (flat, rows), mut actions) =
            (observation.py(), self.read_observations(observation)?, Vec::new());
        if self.spaces.actions.read(action, &[], &mut actions)?.unwrap_or(1) != rows.unwrap_or(1) {
            return Err(PyValueError::new_err("there must be as many actions as observations"));
        }
        let masks = self.read_masks(masks, rows)?;
        let log_probs = self.predictor(py).log_prob(&flat, &actions, masks.as_deref()).map_err(to_python)?;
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

/// Boxed, since Python aligns an object to 16 bytes, and a critic's optimiser is aligned to cache lines.
#[pyclass(frozen, module = "surefoot._native")]
pub struct ValueFunction(pub Box<surefoot::ValueFunction>, pub Arc<Spaces>);

#[pymethods]
impl ValueFunction {
    fn parameters<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f32>> {
        PyArray1::from_vec(py, self.0.parameters())
    }

    fn values<'py>(&self, observation: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (flat, rows) = read_observations(&self.1, self.0.policy().origin(), observation)?;
        Ok(per_row(observation.py(), self.0.values(&flat).map_err(to_python)?, rows))
    }

    fn action_values<'py>(&self, observation: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (flat, rows) = read_observations(&self.1, self.0.policy().origin(), observation)?;
        let values = self.0.action_values(&flat).map_err(to_python)?;
        let shape: Vec<usize> = rows.into_iter().chain([values.len() / rows.unwrap_or(1).max(1)]).collect();
        Ok(PyArray1::from_vec(observation.py(), values).reshape(shape)?.into_any())
    }
}
