//! A Gymnasium `VectorEnv` as [`Envs`]. `_vector.py` hides the differences between autoreset modes.

use numpy::PyReadonlyArray1;
use pyo3::intern;
use pyo3::prelude::*;
use surefoot::env::{EnvError, EnvSpec, Envs, Frame, Outcome, Status};

use crate::codec::{Role, read_mask};
use crate::envs::{Spaces, render};
use crate::errors::in_python;

/// What the adapter's `step` returns. Where no episode has ended or begun, there is no `Endings`.
type Stepped<'py> = (Bound<'py, PyAny>, PyReadonlyArray1<'py, f64>, bool, Option<Endings<'py>>);
/// What each step was, and the final observations.
type Endings<'py> = (Vec<u8>, Vec<(usize, Bound<'py, PyAny>)>);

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
    /// The observation that each environment will act on next.
    current: Vec<f32>,
    mask: Vec<bool>,
    has_masks: bool,
}

impl VectorEnvs {
    pub fn new(adapter: &Bound<PyAny>) -> PyResult<Self> {
        let (spaces, count) = (Spaces::of(adapter)?, adapter.len()?);
        let current = vec![0.0; count * spaces.observations.width];
        let actions = vec![0.0; count * spaces.actions.width];
        Ok(Self {
            adapter: adapter.clone().unbind(),
            spaces,
            count,
            actions,
            current,
            mask: Vec::new(),
            has_masks: false,
        })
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
            let adapter = self.adapter.bind(py);
            let fresh = adapter.call_method1("reset", (envs, seeds))?;
            self.has_masks = adapter.call_method0("has_masks")?.is_truthy()?;
            if fresh.is_none() {
                return Ok(());
            }
            self.spaces.observations.read_into(&fresh, Some(self.count), &mut self.current)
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
            let (current, rewards, has_masks, endings): Stepped =
                self.adapter.bind(py).call_method1(intern!(py, "step"), (actions,))?.extract()?;
            let (codec, rewards) = (&self.spaces.observations, rewards.as_array());
            self.has_masks = has_masks;
            outcomes.iter_mut().zip(envs).for_each(|(outcome, &env)| {
                *outcome = Outcome { reward: rewards[env], status: Status::Running }
            });
            // Only a reset reads `current` later, and one that follows no ending brings its own.
            if endings.is_none() && envs.len() == self.count {
                return codec.read_into(&current, Some(self.count), observations);
            }
            codec.read_into(&current, Some(self.count), &mut self.current)?;
            gather(&self.current, envs, observations);
            let Some((codes, finals)) = endings else { return Ok(()) };
            for (row, last) in
                finals.iter().filter_map(|(env, last)| Some((envs.binary_search(env).ok()?, last)))
            {
                codec.read_into(last, None, &mut observations[row * width..][..width])?;
            }
            for (outcome, &env) in outcomes.iter_mut().zip(envs) {
                outcome.status = match codes[env] {
                    DUMMY => Status::Started,
                    code => Status::from_flags(code & TERMINATED != 0, code & TRUNCATED != 0),
                };
            }
            Ok(())
        })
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
