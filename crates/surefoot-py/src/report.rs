//! Reports.

use std::path::PathBuf;

use pyo3::prelude::*;
use pythonize::pythonize;
use surefoot::Error;
use surefoot::report::statistics::{interquartile_mean, probability_of_improvement};

use crate::errors::to_python;
use crate::signals::detached;

#[pyclass(frozen, module = "surefoot._native")]
pub struct Report(pub surefoot::report::Report);

#[pymethods]
impl Report {
    #[new]
    fn new(py: Python, folders: Vec<PathBuf>) -> PyResult<Self> {
        detached(py, |_| surefoot::report::Report::read(&folders)).map(Self)
    }

    #[staticmethod]
    fn usual_path(folders: Vec<PathBuf>) -> PathBuf {
        surefoot::report::Report::usual_path(&folders)
    }

    fn data<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0)?)
    }

    fn text(&self) -> String {
        self.0.to_string()
    }

    fn learning_curves(&self) -> PyResult<Vec<String>> {
        self.0.learning_curves().map_err(to_python)
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        detached(py, |_| self.0.save(&path))
    }
}

/// The interquartile mean of each list of scores, and the probability that one of `a` beats one of `b`.
#[pyfunction]
pub fn compare(py: Python, a: Vec<f64>, b: Vec<f64>) -> PyResult<Bound<PyAny>> {
    if a.is_empty() || b.is_empty() {
        return Err(to_python(Error::Invalid("there are no scores to compare".into())));
    }
    Ok(pythonize(py, &[interquartile_mean(&a), interquartile_mean(&b), probability_of_improvement(&a, &b)])?)
}
