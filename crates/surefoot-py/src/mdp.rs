//! Finite MDPs. Arrays cross flat, and `_mdp.py` gives them their shapes.

use std::path::PathBuf;

use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pythonize::{depythonize, pythonize};
use surefoot::analyze::{AnalyzeOptions, analyze};
use surefoot::exact::{Evaluation, FiniteMdp, ImproveOptions, Transition};

use crate::errors::to_python;
use crate::signals::detached;
use crate::source::Source;

type Array<'py> = Bound<'py, PyArray1<f64>>;
type Floats<'py> = PyReadonlyArray1<'py, f64>;
type Indices<'py> = PyReadonlyArray1<'py, usize>;

#[pyclass(frozen, module = "surefoot._native")]
pub struct Mdp(pub FiniteMdp);

#[pymethods]
impl Mdp {
    /// `columns` are the transitions' states, actions, next states, probabilities, rewards and terminal flags.
    #[new]
    fn new(
        shape: (usize, usize),
        columns: (Indices, Indices, Indices, Floats, Floats, PyReadonlyArray1<bool>),
        start: Floats,
        gamma: f64,
        horizon: Option<usize>,
    ) -> PyResult<Self> {
        let (states, actions, nexts) = (columns.0.as_slice()?, columns.1.as_slice()?, columns.2.as_slice()?);
        let (probabilities, rewards, terminals) =
            (columns.3.as_slice()?, columns.4.as_slice()?, columns.5.as_slice()?);
        let transitions = (0..states.len()).map(|at| Transition {
            state: states[at],
            action: actions[at],
            next: nexts[at],
            probability: probabilities[at],
            reward: rewards[at],
            terminal: terminals[at],
        });
        FiniteMdp::from_transitions(shape.0, shape.1, transitions, start.as_slice()?, gamma, horizon)
            .map(Self)
            .map_err(to_python)
    }

    #[staticmethod]
    fn load(path: PathBuf) -> PyResult<Self> {
        FiniteMdp::load(path).map(Self).map_err(to_python)
    }

    #[staticmethod]
    fn builtin(py: Python, name: &str, options: &Bound<PyAny>) -> PyResult<Self> {
        let options = depythonize(options)?;
        detached(py, |_| FiniteMdp::builtin(name, &options)).map(Self)
    }

    fn source(&self) -> Source {
        Source(self.0.clone().into())
    }

    fn facts<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let mdp = &self.0;
        Ok(pythonize(
            py,
            &(
                mdp.n_states(),
                mdp.n_actions(),
                mdp.gamma(),
                mdp.horizon(),
                mdp.state_names(),
                mdp.action_names(),
            ),
        )?)
    }

    fn softmax<'py>(&self, py: Python<'py>, logits: Floats) -> PyResult<Array<'py>> {
        Ok(PyArray1::from_vec(py, self.0.softmax(logits.as_slice()?).map_err(to_python)?))
    }

    fn fisher<'py>(&self, py: Python<'py>, logits: Floats) -> PyResult<Array<'py>> {
        let logits = logits.to_vec()?;
        Ok(PyArray1::from_vec(py, detached(py, |_| self.0.fisher(&logits))?))
    }

    fn evaluate(&self, py: Python, policy: Floats) -> PyResult<Exact> {
        let policy = policy.to_vec()?;
        detached(py, |_| self.0.evaluate(&policy)).map(Exact)
    }

    fn solve<'py>(&self, py: Python<'py>) -> PyResult<(f64, [Array<'py>; 3])> {
        let best = detached(py, |watch| self.0.solve(watch))?;
        Ok((best.value, [best.v, best.q, best.policy].map(|values| PyArray1::from_vec(py, values))))
    }

    /// `settings` are the starting policy, the learning rate, the target KL, the samples and the seed.
    fn improve<'py>(
        &self,
        py: Python<'py>,
        method: &str,
        iterations: usize,
        settings: (Option<Floats>, Option<f64>, Option<f64>, Option<usize>, u64),
    ) -> PyResult<([Array<'py>; 3], Option<usize>, u64)> {
        let ((policy, learning_rate, target_kl, samples, seed), defaults) =
            (settings, ImproveOptions::default());
        let options = ImproveOptions {
            policy: policy.map(|policy| policy.to_vec()).transpose()?,
            learning_rate,
            target_kl: target_kl.unwrap_or(defaults.target_kl),
            samples: samples.unwrap_or(defaults.samples),
            seed,
        };
        let run = detached(py, |watch| self.0.improve(method.parse()?, iterations, &options, watch))?;
        Ok((
            [run.values, run.lower_bounds, run.policy].map(|values| PyArray1::from_vec(py, values)),
            run.stopped_at,
            run.sampled_steps,
        ))
    }

    /// The analysis as data, as a table and as a picture.
    fn analyze<'py>(
        &self,
        py: Python<'py>,
        logits: Option<Floats>,
        steps: Option<u64>,
        seed: u64,
    ) -> PyResult<(Bound<'py, PyAny>, String, String)> {
        let (logits, steps) = (
            logits.map(|logits| logits.to_vec()).transpose()?,
            steps.unwrap_or(AnalyzeOptions::default().steps),
        );
        let analysis =
            detached(py, |watch| analyze(&self.0, &AnalyzeOptions { logits, steps, seed }, watch))?;
        Ok((pythonize(py, &analysis)?, analysis.to_string(), analysis.curve.to_svg().map_err(to_python)?))
    }
}

#[pyclass(frozen, module = "surefoot._native")]
pub struct Exact(Evaluation);

#[pymethods]
impl Exact {
    #[getter]
    fn value(&self) -> f64 {
        self.0.value
    }

    fn arrays<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (Evaluation { v, q, advantage, occupancy, visits, .. }, arrays) = (&self.0, PyDict::new(py));
        for (name, values) in
            [("v", v), ("q", q), ("advantage", advantage), ("occupancy", occupancy), ("visits", visits)]
        {
            arrays.set_item(name, PyArray1::from_slice(py, values))?;
        }
        Ok(arrays)
    }

    fn gradient<'py>(&self, py: Python<'py>) -> Array<'py> {
        PyArray1::from_vec(py, self.0.gradient())
    }

    fn performance_difference(&self, other: Floats) -> PyResult<f64> {
        self.0.performance_difference(other.as_slice()?).map_err(to_python)
    }

    fn surrogate(&self, other: Floats) -> PyResult<f64> {
        self.0.surrogate(other.as_slice()?).map_err(to_python)
    }

    fn mixture_bound(&self, other: Floats, alpha: f64) -> PyResult<f64> {
        self.0.mixture_bound(other.as_slice()?, alpha).map_err(to_python)
    }

    fn tv_bound(&self, other: Floats) -> PyResult<f64> {
        self.0.tv_bound(other.as_slice()?).map_err(to_python)
    }

    fn kl_bound(&self, other: Floats) -> PyResult<f64> {
        self.0.kl_bound(other.as_slice()?).map_err(to_python)
    }
}
