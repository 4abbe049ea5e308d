//! The folders of a search.

use std::path::PathBuf;

use pyo3::prelude::*;
use surefoot::run;

use crate::errors::to_python;
use crate::signals::detached;

/// Keeps other writers out of a folder until it is closed.
#[pyclass(module = "surefoot._native")]
pub struct Lock(Option<run::Lock>);

#[pymethods]
impl Lock {
    #[new]
    fn new(folder: PathBuf) -> PyResult<Self> {
        run::Lock::take(&folder).map(Some).map(Self).map_err(to_python)
    }

    fn close(&mut self) {
        self.0 = None;
    }
}

/// Removes the run or the group of seeds in `folder`.
#[pyfunction]
pub fn remove_runs(py: Python, folder: PathBuf) -> PyResult<()> {
    detached(py, |_| run::remove_runs(&folder, &[]))
}
