//! The user's own code, called from Rust.

use std::any::Any;
use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray3, PyUntypedArrayMethods};
use pyo3::prelude::*;
use surefoot::env::EnvError;
use surefoot::{BaselineFunction, FeatureFunction, Features, UserCode};

use crate::codec::{Codec, Role};
use crate::envs::Spaces;
use crate::errors::{in_python, to_python};
use crate::networks::PythonNetworks;

/// A `_user_code.Bound`: a function together with the spaces of its arguments.
struct Function {
    bound: Py<PyAny>,
    spaces: Spaces,
}

impl Function {
    fn new(bound: &Bound<PyAny>) -> PyResult<Self> {
        Ok(Self { bound: bound.clone().unbind(), spaces: Spaces::of(bound)? })
    }
}

fn value<'py>(py: Python<'py>, codec: &Codec, flat: &[f32]) -> PyResult<Bound<'py, PyAny>> {
    codec.write(py, flat, &[], Role::Observation)
}

impl FeatureFunction for Function {
    fn write(&self, observation: &[f32], action: usize, features: &mut [f32]) -> Result<(), EnvError> {
        in_python(|py| {
            let arguments = (
                value(py, &self.spaces.observations, observation)?,
                value(py, &self.spaces.actions, &[action as f32])?,
            );
            let array = self.bound.bind(py).call_method1("features", arguments)?;
            features.copy_from_slice(&numpy::PyArrayMethods::to_vec(array.cast::<PyArray1<f32>>()?)?);
            Ok(())
        })
    }
}

/// The Python object behind `features`, if they are a Python function.
pub fn python_function(py: Python, features: Option<&Features>) -> Option<Py<PyAny>> {
    let Some(Features::Function { function, .. }) = features else { return None };
    (&**function as &dyn Any).downcast_ref::<Function>().map(|function| function.bound.clone_ref(py))
}

/// From an array, or from a bound function.
pub fn read_features(features: &Bound<PyAny>) -> PyResult<Features> {
    if let Ok(array) = features.extract::<PyReadonlyArray3<f32>>() {
        let shape = [0, 1, 2].map(|axis| array.shape()[axis]);
        return Features::from_array(shape, array.as_array().iter().copied().collect()).map_err(to_python);
    }
    Ok(Features::Function {
        count: features.getattr("count")?.extract()?,
        function: Arc::new(Function::new(features)?),
    })
}

fn read_baseline(bound: &Bound<PyAny>) -> PyResult<BaselineFunction> {
    let Function { bound, spaces } = Function::new(bound)?;
    Ok(Arc::new(move |observation| {
        in_python(|py| {
            bound.bind(py).call_method1("value", (value(py, &spaces.observations, observation)?,))?.extract()
        })
    }))
}

#[pyclass(frozen, module = "surefoot._native")]
pub struct Code(pub UserCode);

#[pymethods]
impl Code {
    #[new]
    fn new(
        features: Option<Bound<PyAny>>,
        baseline: Option<Bound<PyAny>>,
        modules: Py<PyAny>,
    ) -> PyResult<Self> {
        Ok(Self(UserCode {
            update: None,
            features: features.as_ref().map(read_features).transpose()?,
            baseline: baseline.as_ref().map(read_baseline).transpose()?,
            networks: Some(Arc::new(PythonNetworks(modules))),
        }))
    }
}
