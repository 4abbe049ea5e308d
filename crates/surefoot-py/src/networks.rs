//! PyTorch as the library's [`Networks`]. `_torch` has the passes themselves.

use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use pythonize::pythonize;
use surefoot::Result;
use surefoot::networks::{BuiltinNetwork, NetworkSpec, Networks, OwnNetwork};
use surefoot::nn::offload::OutputLayer;
use surefoot::nn::pixels::PixelScale;
use surefoot::nn::{Engine, Failure, FixedTensor, Handle, RowsRef, TensorLayout, vector};

use crate::errors::{from_python, in_python};

/// A `_modules.Modules`.
pub struct PythonNetworks(pub Py<PyAny>);

/// A `_torch.user_module.UserModule`.
#[derive(FromPyObject)]
struct Wrapped<'py> {
    shapes: Vec<(String, Vec<usize>)>,
    values: PyReadonlyArray1<'py, f32>,
    output_layer: Option<([usize; 2], [usize; 2], f32, f32)>,
}

/// The fixed tensors of a `_torch.user_module.UserModule`.
fn fixed_tensors(engine: &Bound<PyAny>) -> PyResult<Vec<FixedTensor>> {
    let stored: Vec<(String, String, Vec<usize>, Bound<PyBytes>)> =
        engine.call_method0("stored")?.extract()?;
    Ok(stored
        .into_iter()
        .map(|(name, dtype, shape, bytes)| FixedTensor { name, dtype, shape, bytes: bytes.as_bytes().into() })
        .collect())
}

impl Networks for PythonNetworks {
    fn on(&self, device: &str) -> Result<Arc<dyn Networks>> {
        Ok(Arc::new(Self(
            Python::attach(|py| self.0.call_method1(py, "on", (device,))).map_err(from_python)?,
        )))
    }

    fn own(&self, spec: &NetworkSpec) -> Result<Option<OwnNetwork>> {
        Python::attach(|py| {
            let engine = self.0.bind(py).call_method1("own", (pythonize(py, spec)?,))?;
            let Some(Wrapped { shapes, values, output_layer }) = engine.extract()? else { return Ok(None) };
            Ok(Some(OwnNetwork {
                fixed: fixed_tensors(&engine)?,
                engine: Arc::new(PythonEngine(engine.unbind())),
                tensors: shapes,
                values: values.as_array().to_vec(),
                output_layer: output_layer.map(|(weights, biases, gain, offset)| OutputLayer {
                    weights: weights[0]..weights[1],
                    biases: biases[0]..biases[1],
                    gain,
                    offset,
                }),
            }))
        })
        .map_err(from_python)
    }

    fn mirror(
        &self,
        spec: &NetworkSpec,
        network: BuiltinNetwork,
        tensors: &[TensorLayout],
    ) -> Result<Option<Arc<dyn Engine>>> {
        let tensors: Vec<_> = tensors.iter().map(|t| (&t.name, &t.shape, &t.strides, t.offset)).collect();
        let engine: PyResult<Option<Py<PyAny>>> = Python::attach(|py| {
            let arguments = (pythonize(py, spec)?, pythonize(py, &network)?, tensors);
            Ok(self.0.bind(py).call_method1("mirror", arguments)?.extract()?)
        });
        Ok(engine.map_err(from_python)?.map(|engine| Arc::new(PythonEngine(engine)) as _))
    }
}

/// A `_torch.engine.Engine`.
struct PythonEngine(Py<PyAny>);

fn object(handle: &Handle) -> &Py<PyAny> {
    handle.downcast_ref().expect("an engine only gets its own handles")
}

/// Passes the floats of `array` to `read`, if there are `len` of them.
fn with_floats(array: &Bound<PyAny>, len: usize, read: impl FnOnce(&[f32])) -> PyResult<()> {
    let array: PyReadonlyArray1<f32> = array.extract()?;
    match array.as_slice()? {
        values if values.len() == len => {
            read(values);
            Ok(())
        }
        values => {
            Err(PyValueError::new_err(format!("the network gave {} values in place of {len}", values.len())))
        }
    }
}

impl Engine for PythonEngine {
    fn load(&self, parameters: &[f32], pixels: Option<&PixelScale>) -> Result<Handle, Failure> {
        in_python(|py| {
            let array = |values: &[f32]| PyArray1::from_slice(py, values);
            let pixels = pixels.map(|pixels| (array(&pixels.mean), array(&pixels.scale), pixels.clip));
            Ok(Arc::new(self.0.call_method1(py, "load", (array(parameters), pixels))?) as Handle)
        })
    }

    fn upload(&self, inputs: RowsRef) -> Result<Handle, Failure> {
        in_python(|py| {
            let arguments = (
                inputs.count(),
                PyArray1::from_slice(py, inputs.pixels),
                PyArray1::from_slice(py, inputs.floats),
            );
            Ok(Arc::new(self.0.call_method1(py, "upload", arguments)?) as Handle)
        })
    }

    fn forward(
        &self,
        weights: &Handle,
        inputs: &Handle,
        rows: &[u32],
        outputs: &mut [f32],
    ) -> Result<Handle, Failure> {
        in_python(|py| {
            let rows = PyArray1::from_iter(py, rows.iter().map(|&row| i64::from(row)));
            let (values, pass): (Bound<PyAny>, Py<PyAny>) = self
                .0
                .bind(py)
                .call_method1("forward", (object(weights), object(inputs), rows))?
                .extract()?;
            with_floats(&values, outputs.len(), |values| outputs.copy_from_slice(values))?;
            Ok(Arc::new(pass) as Handle)
        })
    }

    fn backward(&self, pass: &Handle, cotangent: &[f32], gradient: &mut [f32]) -> Result<(), Failure> {
        in_python(|py| {
            let values = self
                .0
                .bind(py)
                .call_method1("backward", (object(pass), PyArray1::from_slice(py, cotangent)))?;
            with_floats(&values, gradient.len(), |values| vector::add_scaled(gradient, 1.0, values))
        })
    }

    fn tangent(&self, pass: &Handle, direction: &[f32], outputs: &mut [f32]) -> Result<(), Failure> {
        in_python(|py| {
            let values = self
                .0
                .bind(py)
                .call_method1("tangent", (object(pass), PyArray1::from_slice(py, direction)))?;
            with_floats(&values, outputs.len(), |values| outputs.copy_from_slice(values))
        })
    }

    fn restore(&self, tensors: &[FixedTensor]) -> Result<Vec<FixedTensor>, Failure> {
        in_python(|py| {
            let stored: Vec<_> =
                tensors.iter().map(|t| (&t.name, &t.dtype, &t.shape, PyBytes::new(py, &t.bytes))).collect();
            self.0.call_method1(py, "restore", (stored,))?;
            fixed_tensors(self.0.bind(py))
        })
    }
}
