//! Between Python values of a space and their flat form.

mod leaf;
mod mask;

pub use leaf::Role;
use leaf::{Leaf, Rows};
pub use mask::{MaskReader, mask_in};
use numpy::{Element, PyArrayDyn, PyArrayMethods, PyReadonlyArrayDyn, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use surefoot::ObservedMask;
use surefoot::env::Space;

enum Node {
    Leaf(Leaf),
    Tuple(Vec<Node>),
    Dict(Vec<(Py<PyString>, Node)>),
}

/// Reads and writes one value (`rows` is `None`) or a batch, whose arrays all have a leading axis.
pub struct Codec {
    root: Node,
    pub width: usize,
}

impl Codec {
    pub fn new(py: Python, space: &Space) -> PyResult<Self> {
        space
            .check()
            .map_err(|reason| PyValueError::new_err(format!("the space {space} cannot be used: {reason}")))?;
        Ok(Self { root: Node::new(py, space, String::new(), false, &mut 0)?, width: space.width() })
    }

    /// Reads `value` less the `origin`, which has a number for each element or is empty.
    pub fn read_into(
        &self,
        value: &Bound<PyAny>,
        rows: Option<usize>,
        origin: &[f64],
        flat: &mut [f32],
    ) -> PyResult<()> {
        self.root
            .read(value, Rows { count: rows, stride: self.width, origin }, flat)
            .map_err(|error| explain_pair(value, error))
    }

    /// Reads a value or a batch, whichever it is, and returns the batch's size.
    pub fn read(&self, value: &Bound<PyAny>, origin: &[f64], flat: &mut Vec<f32>) -> PyResult<Option<usize>> {
        let rows = self.root.rows(value).map_err(|error| explain_pair(value, error))?.flatten();
        flat.resize(rows.unwrap_or(1) * self.width, 0.0);
        self.read_into(value, rows, origin, flat).map(|()| rows)
    }

    /// The batch that `value` is, with its size, if its memory is in the flat form already.
    pub fn borrow<'py, T: Element>(
        &self,
        value: &Bound<'py, PyAny>,
    ) -> Option<(PyReadonlyArrayDyn<'py, T>, usize)> {
        let Node::Leaf(leaf) = &self.root else { return None };
        let rows = leaf.plain_rows(value.cast::<PyUntypedArray>().ok()?.shape())?;
        let array = value
            .cast::<PyArrayDyn<T>>()
            .ok()
            .filter(|array| array.is_c_contiguous() && array.is_aligned())?;
        Some((array.try_readonly().ok()?, rows))
    }

    /// `axes` are the leading axes of a batch, or none for one value.
    pub fn write<'py>(
        &self,
        py: Python<'py>,
        flat: &[f32],
        axes: &[usize],
        role: Role,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.root.write(py, flat, self.width, axes, role)
    }
}

fn explain_pair(value: &Bound<PyAny>, error: PyErr) -> PyErr {
    let is_pair = value.cast::<PyTuple>().is_ok_and(|pair| {
        pair.len() == 2 && pair.get_item(1).is_ok_and(|info| info.is_instance_of::<PyDict>())
    });
    if is_pair {
        PyValueError::new_err("this is the (obs, info) pair that reset returns: pass only the observation")
    } else {
        error
    }
}

impl Node {
    fn new(py: Python, space: &Space, path: String, is_mask: bool, offset: &mut usize) -> PyResult<Self> {
        match space {
            Space::Tuple(parts) => {
                let part = |(index, part)| Self::new(py, part, format!("{path}[{index}]"), is_mask, offset);
                parts.iter().enumerate().map(part).collect::<PyResult<_>>().map(Self::Tuple)
            }
            Space::Dict(parts) => {
                let part = |(key, part): &(String, _)| {
                    let is_mask = is_mask || ObservedMask::KEYS.contains(&key.as_str());
                    Ok((
                        PyString::intern(py, key).unbind(),
                        Self::new(py, part, format!("{path}[{key:?}]"), is_mask, offset)?,
                    ))
                };
                parts.iter().map(part).collect::<PyResult<_>>().map(Self::Dict)
            }
            _ => Leaf::new(py, space, path, is_mask, std::mem::replace(offset, *offset + space.width()))
                .map(Self::Leaf),
        }
    }

    /// Calls `visit` on each part with its piece of `value`.
    fn each_part(
        &self,
        value: &Bound<PyAny>,
        mut visit: impl FnMut(&Self, &Bound<PyAny>) -> PyResult<()>,
    ) -> PyResult<()> {
        match self {
            Self::Leaf(_) => Ok(()),
            Self::Tuple(parts)
                if value.len().is_ok_and(|len| len == parts.len()) && !value.is_instance_of::<PyDict>() =>
            {
                parts.iter().enumerate().try_for_each(|(index, part)| visit(part, &value.get_item(index)?))
            }
            Self::Tuple(parts) => Err(PyValueError::new_err(format!(
                "the space wants a tuple of {} parts, not {value:?}",
                parts.len()
            ))),
            Self::Dict(parts) => parts.iter().try_for_each(|(key, part)| match value.get_item(key) {
                Ok(item) => visit(part, &item),
                Err(_) => {
                    Err(PyValueError::new_err(format!("the space wants a dictionary with the key '{key}'")))
                }
            }),
        }
    }

    /// The size of the batch, as the first leaf has it.
    fn rows(&self, value: &Bound<PyAny>) -> PyResult<Option<Option<usize>>> {
        let Self::Leaf(leaf) = self else {
            let mut rows = None;
            return self
                .each_part(value, |part, item| {
                    rows.map_or_else(|| part.rows(item), |known| Ok(Some(known))).map(|found| rows = found)
                })
                .map(|()| rows);
        };
        leaf.rows(value).map(Some)
    }

    fn read(&self, value: &Bound<PyAny>, rows: Rows, flat: &mut [f32]) -> PyResult<()> {
        match self {
            Self::Leaf(leaf) => leaf.read(value, rows, flat),
            _ => self.each_part(value, |part, item| part.read(item, rows, flat)),
        }
    }

    fn write<'py>(
        &self,
        py: Python<'py>,
        flat: &[f32],
        stride: usize,
        axes: &[usize],
        role: Role,
    ) -> PyResult<Bound<'py, PyAny>> {
        match self {
            Self::Leaf(leaf) => leaf.write(py, flat, stride, axes, role),
            Self::Tuple(parts) => {
                let items = parts
                    .iter()
                    .map(|part| part.write(py, flat, stride, axes, role))
                    .collect::<PyResult<Vec<_>>>()?;
                Ok(PyTuple::new(py, items)?.into_any())
            }
            Self::Dict(parts) => {
                let dict = PyDict::new(py);
                parts.iter().try_for_each(|(key, part)| {
                    dict.set_item(key, part.write(py, flat, stride, axes, role)?)
                })?;
                Ok(dict.into_any())
            }
        }
    }
}
