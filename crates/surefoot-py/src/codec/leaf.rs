//! Converting one array or scalar.

use numpy::{Element, PyArray1, PyArrayDyn, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyInt;
use surefoot::ObservedMask;
use surefoot::env::{Dtype, Space};
use surefoot::nn::wide;

/// What the numbers being written are.
#[derive(Clone, Copy, PartialEq)]
pub enum Role<'a> {
    Observation,
    /// An observation less this origin.
    Relative(&'a [f64]),
    /// It has to lie within bounds that `f32` may not hold exactly.
    Action,
    /// An action before clipping and rounding.
    Sample,
}

/// Discrete values up to this many are made once, not at every step.
const CACHED_SCALARS: usize = 4096;
/// A shorter array is quicker to copy than to register as borrowed.
const BORROWED_LEN: usize = 512;

/// The flat rows to read into: one value (`count` is `None`) or a batch, less the `origin` unless that is empty.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub count: Option<usize>,
    pub stride: usize,
    pub origin: &'a [f64],
}

/// An array or a scalar: the part of a space that has no parts.
pub struct Leaf {
    /// The way to it, such as `['arm'][0]`.
    path: String,
    offset: usize,
    width: usize,
    shape: Vec<usize>,
    dtype: Dtype,
    numpy_type: Py<PyAny>,
    /// The first value of each element, if they are discrete.
    starts: Option<Vec<f64>>,
    bounds: Vec<(f64, f64)>,
    scalars: Vec<Py<PyAny>>,
    /// Whether it is an action mask that may hold minus infinity.
    has_floor: bool,
}

impl Leaf {
    /// The leaf for `space`, whose values start at `offset` in a flat row.
    pub fn new(py: Python, space: &Space, path: String, is_mask: bool, offset: usize) -> PyResult<Self> {
        let (shape, dtype, starts, bounds): (&[usize], _, _, _) = match space {
            Space::Box { shape, low, high, dtype } => {
                let bounds = low.iter().copied().cycle().zip(high.iter().copied().cycle());
                (shape, *dtype, None, bounds.take(space.width()).collect())
            }
            Space::Discrete { start, dtype, .. } => (&[], *dtype, Some(vec![*start as f64]), Vec::new()),
            Space::MultiDiscrete { shape, start, dtype, .. } => {
                (shape, *dtype, Some(start.iter().map(|&s| s as f64).collect()), Vec::new())
            }
            Space::MultiBinary { shape } => (shape, Dtype::Int8, Some(vec![0.0; space.width()]), Vec::new()),
            Space::Tuple(_) | Space::Dict(_) => unreachable!("a space with parts is no leaf"),
        };
        let numpy_type = py
            .import("numpy")?
            .call_method1("dtype", (pythonize::pythonize(py, &dtype)?,))?
            .getattr("type")?;
        let scalars = match *space {
            Space::Discrete { n, start, .. } if n <= CACHED_SCALARS => (0..n)
                .map(|index| numpy_type.call1((i128::from(start) + index as i128,)).map(Bound::unbind))
                .collect::<PyResult<_>>()?,
            _ => Vec::new(),
        };
        let (width, shape, numpy_type) = (space.width(), shape.into(), numpy_type.unbind());
        let has_floor = is_mask && bounds.iter().any(|&(low, _)| low < 0.0);
        Ok(Self { path, offset, width, shape, dtype, numpy_type, starts, bounds, scalars, has_floor })
    }

    /// The size of the batch, if `value` is one.
    pub fn rows(&self, value: &Bound<PyAny>) -> PyResult<Option<usize>> {
        let of = |shape: &[usize]| (shape.len() == self.shape.len() + 1).then(|| shape[0]);
        Ok(match value.cast::<PyUntypedArray>() {
            Ok(array) => of(array.shape()),
            Err(_) if value.is_instance_of::<PyInt>() => None,
            Err(_) => of(self.as_doubles(value)?.shape()),
        })
    }

    /// The size of the batch, if an array of this `shape` is one whose numbers need no offset.
    pub fn plain_rows(&self, shape: &[usize]) -> Option<usize> {
        shape
            .split_first()
            .filter(|(_, rest)| **rest == self.shape && self.starts.is_none())
            .map(|(&rows, _)| rows)
    }

    fn as_doubles<'py>(&self, value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyArrayDyn<f64>>> {
        static CONVERT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        Ok(CONVERT
            .import(value.py(), "surefoot._spaces", "as_doubles")?
            .call1((value, &self.path))?
            .cast_into()?)
    }

    pub fn read(&self, value: &Bound<PyAny>, rows: Rows, flat: &mut [f32]) -> PyResult<()> {
        if !rows.origin.is_empty()
            && matches!(self.dtype, Dtype::Int64 | Dtype::Uint64)
            && self.starts.is_none()
            && let Some((shape, values)) = integers(value)?
        {
            let origins = rows.origin[self.offset..][..self.width].iter().cycle();
            let rests: Vec<f64> =
                values.iter().zip(origins).map(|(value, &origin)| (value - origin as i128) as f64).collect();
            return self.copy(&shape, &rests, Rows { origin: &[], ..rows }, flat);
        }
        if let Ok(array) = value.cast::<PyUntypedArray>() {
            if array.is_c_contiguous() && array.is_aligned() {
                if let Ok(array) = array.cast::<PyArrayDyn<f32>>() {
                    return self.copy_array(array, rows, flat);
                }
                if let Ok(array) = array.cast::<PyArrayDyn<f64>>() {
                    return self.copy_array(array, rows, flat);
                }
                if let Ok(array) = array.cast::<PyArrayDyn<u8>>() {
                    return self.copy_array(array, rows, flat);
                }
            }
        } else if value.is_instance_of::<PyInt>() || value.is_exact_instance(self.numpy_type.bind(value.py()))
        {
            return self.copy(&[], &[value.extract::<f64>()?], rows, flat);
        }
        self.copy_array(&self.as_doubles(value)?, rows, flat)
    }

    fn copy_array<T: Element + Copy + Into<f64>>(
        &self,
        array: &Bound<PyArrayDyn<T>>,
        rows: Rows,
        flat: &mut [f32],
    ) -> PyResult<()> {
        if array.len() < BORROWED_LEN {
            return self.copy(array.shape(), &array.to_vec()?, rows, flat);
        }
        self.copy(array.shape(), array.try_readonly()?.as_slice()?, rows, flat)
    }

    fn copy<T: Copy + Into<f64>>(
        &self,
        shape: &[usize],
        values: &[T],
        rows: Rows,
        flat: &mut [f32],
    ) -> PyResult<()> {
        let Rows { count: rows, stride, origin } = rows;
        let fits = match rows {
            Some(rows) => shape.split_first() == Some((&rows, &self.shape)),
            // A bare number and an array of one number are the same thing to everyone but NumPy.
            None => shape == self.shape || (self.width == 1 && values.len() == 1),
        };
        if !fits {
            let wanted: Vec<usize> = rows.into_iter().chain(self.shape.iter().copied()).collect();
            let message = format!(
                "the value{} has the shape {}, and its space wants {}",
                self.path,
                as_tuple(shape),
                as_tuple(&wanted)
            );
            return Err(PyValueError::new_err(message));
        }
        for row in 0..rows.unwrap_or(1) {
            let (to, from) =
                (&mut flat[row * stride + self.offset..][..self.width], &values[row * self.width..]);
            match self.starts.as_deref().or(origin.get(self.offset..self.offset + self.width)) {
                Some(starts) => to
                    .iter_mut()
                    .zip(from)
                    .zip(starts)
                    .for_each(|((to, &from), start)| *to = (from.into() - start) as f32),
                None => wide::convert(from, to),
            }
            if self.has_floor {
                to.iter_mut().for_each(|value| *value = value.clamp(ObservedMask::FLOOR, f32::INFINITY));
            }
        }
        Ok(())
    }

    pub fn write<'py>(
        &self,
        py: Python<'py>,
        flat: &[f32],
        stride: usize,
        axes: &[usize],
        role: Role,
    ) -> PyResult<Bound<'py, PyAny>> {
        if let Some(scalar) = self
            .scalars
            .get(flat.get(self.offset).map_or(0, |&index| index as usize))
            .filter(|_| axes.is_empty())
        {
            return Ok(scalar.bind(py).clone());
        }
        let rows = flat.chunks(stride).map(|row| &row[self.offset..][..self.width]);
        if let Role::Relative(origin) = role
            && let Some(origin) =
                origin.get(self.offset..self.offset + self.width).filter(|_| self.starts.is_none())
        {
            let pairs = rows.flat_map(|row| row.iter().zip(origin));
            let array = match self.dtype {
                Dtype::Int64 | Dtype::Uint64 => {
                    let sums = pairs.map(|(&rest, &origin)| (rest as i128 + origin as i128) as i64);
                    self.shaped(PyArray1::from_iter(py, sums), axes)
                }
                _ => self.shaped(
                    PyArray1::from_iter(py, pairs.map(|(&rest, origin)| f64::from(rest) + origin)),
                    axes,
                ),
            };
            return array?.call_method1("astype", (&self.numpy_type,));
        }
        if self.dtype == Dtype::Float32 || (role == Role::Sample && self.starts.is_none()) {
            return match self.width == stride {
                true => self.shaped(PyArray1::from_slice(py, flat), axes),
                false => self.shaped(PyArray1::from_iter(py, rows.flatten().copied()), axes),
            };
        }
        let exact = rows.flat_map(|row| row.iter().enumerate()).map(|(index, &value)| match &self.starts {
            Some(starts) => f64::from(value) + starts[index],
            None if role == Role::Action => {
                f64::from(value).max(self.bounds[index].0).min(self.bounds[index].1)
            }
            None => value.into(),
        });
        let array = match self.dtype {
            Dtype::Float64 => self.shaped(PyArray1::from_iter(py, exact), axes)?,
            Dtype::Int64 => self.shaped(PyArray1::from_iter(py, exact.map(|value| value as i64)), axes)?,
            _ => self
                .shaped(PyArray1::from_iter(py, exact), axes)?
                .call_method1("astype", (&self.numpy_type,))?,
        };
        if axes.is_empty() && self.shape.is_empty() && self.starts.is_some() {
            array.get_item(())
        } else {
            Ok(array)
        }
    }

    fn shaped<'py, T: Element>(
        &self,
        array: Bound<'py, PyArray1<T>>,
        axes: &[usize],
    ) -> PyResult<Bound<'py, PyAny>> {
        if axes.len() + self.shape.len() == 1 {
            Ok(array.into_any())
        } else {
            Ok(array.reshape([axes, &self.shape].concat())?.into_any())
        }
    }
}

/// The shape and the exact values of `value`, if it holds integers of 64 bits, which `f64` may not.
fn integers(value: &Bound<PyAny>) -> PyResult<Option<(Vec<usize>, Vec<i128>)>> {
    fn of<T: Element + Copy + Into<i128>>(array: &Bound<PyAny>) -> Option<(Vec<usize>, Vec<i128>)> {
        let array =
            array.cast::<PyArrayDyn<T>>().ok().filter(|array| array.is_aligned())?.try_readonly().ok()?;
        Some((array.shape().into(), array.as_array().iter().map(|&value| value.into()).collect()))
    }
    static AS_ARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let array = AS_ARRAY.import(value.py(), "numpy", "asarray")?.call1((value,))?;
    Ok(of::<i64>(&array).or_else(|| of::<u64>(&array)))
}

fn as_tuple(shape: &[usize]) -> String {
    let sides: Vec<String> = shape.iter().map(usize::to_string).collect();
    format!("({}{})", sides.join(", "), if shape.len() == 1 { "," } else { "" })
}
