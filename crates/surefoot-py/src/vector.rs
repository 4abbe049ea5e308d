//! A Gymnasium `VectorEnv` as [`Envs`]. `_vector.py` hides the differences between autoreset modes.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use surefoot::env::{EnvError, EnvSpec, Envs, Frame, Outcome, Status};

use crate::codec::{Role, read_mask};
use crate::envs::{Spaces, render};
use crate::errors::in_python;

/// What the adapter's `step` returns.
type Stepped<'py> = (
    Bound<'py, PyAny>,
    PyReadonlyArray1<'py, f64>,
    PyReadonlyArray1<'py, u8>,
    Vec<(usize, Bound<'py, PyAny>)>,
);

/// The flags of a step's code.
const TERMINATED: u8 = 1;
const TRUNCATED: u8 = 2;
const DUMMY: u8 = 4;

pub struct VectorEnvs {
    adapter: Py<PyAny>,
    spaces: Spaces,
    count: usize,
    /// Every environment's action. One that the caller has finished with takes its last again.
    actions: Vec<f32>,
    /// Every environment's observation after its step, and the one that it will act on next.
    stepped: Vec<f32>,
    current: Vec<f32>,
    mask: Vec<bool>,
    has_masks: bool,
}

impl VectorEnvs {
    pub fn new(adapter: &Bound<PyAny>) -> PyResult<Self> {
        let (spaces, count) = (Spaces::of(adapter)?, adapter.len()?);
        let observations = vec![0.0; count * spaces.observations.width];
        let actions = vec![0.0; count * spaces.actions.width];
        let (stepped, current) = (observations.clone(), observations);
        Ok(Self {
            adapter: adapter.clone().unbind(),
            spaces,
            count,
            actions,
            stepped,
            current,
            mask: Vec::new(),
            has_masks: false,
        })
    }

    fn take_in(&mut self, observations: &Bound<PyAny>) -> PyResult<()> {
        self.has_masks = self.adapter.bind(observations.py()).call_method0("has_masks")?.is_truthy()?;
        self.spaces.observations.read_into(observations, Some(self.count), &mut self.current)
    }
}

fn gather(all: &[f32], envs: &[usize], rows: &mut [f32]) {
    let width = rows.len() / envs.len();
    rows.chunks_mut(width).zip(envs).for_each(|(row, env)| row.copy_from_slice(&all[env * width..][..width]));
}

impl Envs for VectorEnvs {
    fn spec(&self) -> &EnvSpec {
        &self.spaces.spec
    }

    fn count(&self) -> usize {
        self.count
    }

    fn is_lockstep(&self) -> bool {
        true
    }

    fn reset(
        &mut self,
        envs: &[usize],
        seeds: Option<&[u64]>,
        observations: &mut [f32],
    ) -> Result<(), EnvError> {
        in_python(|py| {
            let fresh = self.adapter.bind(py).call_method1("reset", (envs, seeds))?;
            if fresh.is_none() { Ok(()) } else { self.take_in(&fresh) }
        })?;
        gather(&self.current, envs, observations);
        Ok(())
    }

    fn step(
        &mut self,
        envs: &[usize],
        actions: &[f32],
        observations: &mut [f32],
        outcomes: &mut [Outcome],
    ) -> Result<(), EnvError> {
        let (width, action_width) = (self.spaces.observations.width, self.spaces.actions.width);
        for (action, env) in actions.chunks(action_width).zip(envs) {
            self.actions[env * action_width..][..action_width].copy_from_slice(action);
        }
        for env in (0..self.count).filter(|env| envs.binary_search(env).is_err()).collect::<Vec<_>>() {
            self.keep_action_allowed(env)?;
        }
        in_python(|py| {
            let actions = self.spaces.actions.write(py, &self.actions, &[self.count], Role::Action)?;
            let (current, rewards, codes, finals): Stepped =
                self.adapter.bind(py).call_method1("step", (actions,))?.extract()?;
            self.take_in(&current)?;
            self.stepped.copy_from_slice(&self.current);
            for (env, last) in finals {
                self.spaces.observations.read_into(&last, None, &mut self.stepped[env * width..][..width])?;
            }
            let (rewards, codes) = (rewards.as_array(), codes.as_array());
            for (outcome, &env) in outcomes.iter_mut().zip(envs) {
                let status = if codes[env] & DUMMY != 0 {
                    Status::Started
                } else {
                    Status::from_flags(codes[env] & TERMINATED != 0, codes[env] & TRUNCATED != 0)
                };
                *outcome = Outcome { reward: rewards[env], status };
            }
            Ok(())
        })?;
        gather(&self.stepped, envs, observations);
        Ok(())
    }

    fn mask(&mut self, env: usize) -> Result<Option<&[bool]>, EnvError> {
        let found = self.has_masks
            && in_python(|py| {
                let mask = self.adapter.bind(py).call_method1("mask", (env,))?;
                if mask.is_none() { Ok(false) } else { read_mask(&mask, &mut self.mask).map(|()| true) }
            })?;
        Ok(found.then_some(&self.mask))
    }

    fn render(&mut self, env: usize) -> Result<Option<Frame>, EnvError> {
        render(&self.adapter, env)
    }

    fn episode_info(&mut self, env: usize) -> Result<Vec<(String, f64)>, EnvError> {
        in_python(|py| self.adapter.bind(py).call_method1("episode_info", (env,))?.extract())
    }
}

impl VectorEnvs {
    /// An environment that only steps because the others do must still get an action that it allows.
    fn keep_action_allowed(&mut self, env: usize) -> Result<(), EnvError> {
        if self.mask(env)?.is_some() {
            let (action, mut flags) =
                (&mut self.actions[env * self.spaces.actions.width..], self.mask.iter());
            for (value, element) in action.iter_mut().zip(self.spaces.spec.action_space.elements()) {
                let allowed = flags
                    .by_ref()
                    .take(element.choices().unwrap_or(0))
                    .enumerate()
                    .filter(|(_, flag)| **flag)
                    .last();
                *value = allowed.map_or(*value, |(index, _)| index as f32);
            }
        }
        Ok(())
    }
}
