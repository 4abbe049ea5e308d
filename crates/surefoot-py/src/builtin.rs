//! Built-in environments, stepped from Python.

use std::sync::{Mutex, MutexGuard, PoisonError};

use numpy::{PyArray1, PyArray3, PyArrayMethods};
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use surefoot::env::{EnvError, Envs, Outcome, Status};

use crate::codec::Role;
use crate::envs::Spaces;
use crate::errors::to_python;
use crate::source::Source;

/// A batch of built-in environments. Nothing resets by itself, and the time limit is the caller's to apply.
#[pyclass(frozen, module = "surefoot._native")]
pub struct Builtin {
    envs: Mutex<Box<dyn Envs>>,
    spaces: Spaces,
}

fn failed(error: EnvError) -> PyErr {
    to_python(error.into())
}

impl Builtin {
    fn envs(&self, indices: &[usize]) -> PyResult<MutexGuard<'_, Box<dyn Envs>>> {
        let envs = self.envs.lock().unwrap_or_else(PoisonError::into_inner);
        if !indices.is_sorted_by(|a, b| a < b) || indices.last().is_none_or(|&last| last >= envs.count()) {
            return Err(PyIndexError::new_err(format!("indices must rise and stay below {}", envs.count())));
        }
        Ok(envs)
    }
}

type StepArrays<'py> = (Bound<'py, PyAny>, Bound<'py, PyArray1<f64>>, Bound<'py, PyArray1<bool>>);

#[pymethods]
impl Builtin {
    #[new]
    fn new(source: &Bound<Source>, count: usize) -> PyResult<Self> {
        let envs = source.get().0.0.evaluation_envs(count, None).map_err(to_python)?;
        Ok(Self { spaces: Spaces::new(source.py(), envs.spec().clone())?, envs: envs.into() })
    }

    #[getter]
    fn spec<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize::pythonize(py, &self.spaces.spec)?)
    }

    fn reset<'py>(
        &self,
        py: Python<'py>,
        indices: Vec<usize>,
        seeds: Option<Vec<u64>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if seeds.as_ref().is_some_and(|seeds| seeds.len() != indices.len()) {
            return Err(PyValueError::new_err("there must be one seed per environment"));
        }
        let mut observations = vec![0.0; indices.len() * self.spaces.observations.width];
        self.envs(&indices)?.reset(&indices, seeds.as_deref(), &mut observations).map_err(failed)?;
        self.spaces.observations.write(py, &observations, &[indices.len()], Role::Observation)
    }

    /// Steps every environment, and returns the observations, the rewards and the terminations.
    fn step<'py>(&self, actions: &Bound<'py, PyAny>) -> PyResult<StepArrays<'py>> {
        let (py, count) = (actions.py(), self.envs(&[0])?.count());
        let (mut flat, mut observations) =
            (vec![0.0; count * self.spaces.actions.width], vec![0.0; count * self.spaces.observations.width]);
        self.spaces.actions.read_into(actions, Some(count), &[], &mut flat)?;
        let elements = self.spaces.spec.action_space.elements();
        if let Some(fault) =
            flat.iter().zip(elements.iter().cycle()).find_map(|(&value, element)| element.fault(value))
        {
            return Err(PyValueError::new_err(format!("the action {fault}")));
        }
        let (all, mut outcomes): (Vec<usize>, _) = ((0..count).collect(), vec![Outcome::default(); count]);
        self.envs(&all)?.step(&all, &flat, &mut observations, &mut outcomes).map_err(failed)?;
        Ok((
            self.spaces.observations.write(py, &observations, &[count], Role::Observation)?,
            PyArray1::from_iter(py, outcomes.iter().map(|outcome| outcome.reward)),
            PyArray1::from_iter(py, outcomes.iter().map(|outcome| outcome.status == Status::Terminated)),
        ))
    }

    /// The picture, and the steps in a second.
    fn render<'py>(
        &self,
        py: Python<'py>,
        index: usize,
    ) -> PyResult<Option<(Bound<'py, PyArray3<u8>>, f64)>> {
        let Some(frame) = self.envs(&[index])?.render(index).map_err(failed)? else { return Ok(None) };
        Ok(Some((
            PyArray1::from_vec(py, frame.rgb).reshape([frame.height, frame.width, 3])?,
            frame.steps_per_second,
        )))
    }

    fn state<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(PyArray1::from_vec(py, self.envs(&[index])?.snapshot(index).map_err(failed)?.numbers))
    }

    fn set_state(&self, index: usize, numbers: Vec<f64>) -> PyResult<()> {
        let mut envs = self.envs(&[index])?;
        let snapshot = surefoot::env::Snapshot { numbers, ..envs.snapshot(index).map_err(failed)? };
        envs.restore(index, &snapshot, None).map_err(failed)
    }
}
