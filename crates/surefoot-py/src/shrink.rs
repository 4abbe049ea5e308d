//! Atari's screens, made small.

use numpy::{PyArray2, PyArrayMethods, PyReadonlyArray3, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

#[pyclass(module = "surefoot._native")]
pub struct Shrinker {
    inner: surefoot::env::Shrinker,
    from: (usize, usize),
    side: usize,
}

#[pymethods]
impl Shrinker {
    #[new]
    fn new(height: usize, width: usize, side: usize) -> PyResult<Self> {
        if !(1..=height.min(width)).contains(&side) {
            return Err(PyValueError::new_err(format!(
                "screen_size must be from 1 to {}",
                height.min(width)
            )));
        }
        Ok(Self {
            inner: surefoot::env::Shrinker::new((height, width), (side, side)),
            from: (height, width),
            side,
        })
    }

    /// The shrunk maximum of two `screens`.
    fn shrink<'py>(&mut self, screens: PyReadonlyArray3<'py, u8>) -> PyResult<Bound<'py, PyArray2<u8>>> {
        if screens.shape() != [2, self.from.0, self.from.1] {
            return Err(PyValueError::new_err("these are not two screens of the stated size"));
        }
        let (both, small) = (screens.as_slice()?, PyArray2::zeros(screens.py(), [self.side; 2], false));
        self.inner.shrink_brighter(both.split_at(both.len() / 2).into(), small.readwrite().as_slice_mut()?);
        Ok(small)
    }
}
