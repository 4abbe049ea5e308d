//! A Gymnasium `VectorEnv` as [`Envs`]. `_vector.py` hides the differences between autoreset modes.

use numpy::PyReadonlyArray1;
use pyo3::intern;
use pyo3::prelude::*;
use surefoot::ObservedMask;
use surefoot::env::{EnvError, EnvSpec, Envs, Frame, Outcome, Status};

use crate::codec::{MaskReader, Role};
use crate::envs::{Spaces, render};
use crate::errors::{close, in_python};

/// What the adapter's `step` returns. Where no episode has ended or begun, there is no `Endings`.
type Stepped<'py> = (Bound<'py, PyAny>, PyReadonlyArray1<'py, f64>, bool, Option<Endings<'py>>);
/// What each step was, and the final observations that the batch does not hold.
type Endings<'py> = (Vec<u8>, Vec<(usize, Bound<'py, PyAny>)>);

/// The flags of a step's code.
const TERMINATED: u8 = 1;
const TRUNCATED: u8 = 2;
const DUMMY: u8 = 4;

pub struct VectorEnvs {
    adapter: Py<PyAny>,
    spaces: Spaces,
    origin: Vec<f64>,
    count: usize,
    /// Every environment's action. One that the caller has finished with takes its last again.
    actions: Vec<f32>,
    /// The observation that each environment will act on next.
    current: Vec<f32>,
    /// The batch that the adapter last gave, with any dummies.
    incoming: Vec<f32>,
    /// Whether an environment whose episode has ended ignores its next action, and resets instead.
    resets_on_next_step: bool,
    /// Whether each has ended an episode that no reset has followed yet.
    has_ended: Vec<bool>,
    mask_reader: MaskReader,
    observed_mask: Option<ObservedMask>,
    mask: Vec<bool>,
    has_masks: bool,
}

impl VectorEnvs {
    pub fn new(adapter: &Bound<PyAny>) -> PyResult<Self> {
        let (spaces, count) = (Spaces::of(adapter)?, adapter.len()?);
        let current = vec![0.0; count * spaces.observations.width];
        let actions = vec![0.0; count * spaces.actions.width];
        let EnvSpec { observation_space, action_space, .. } = &spaces.spec;
        Ok(Self {
            adapter: adapter.clone().unbind(),
            incoming: current.clone(),
            resets_on_next_step: adapter.getattr("resets_on_next_step")?.is_truthy()?,
            has_ended: vec![false; count],
            mask_reader: MaskReader::for_envs(),
            // A policy refuses one that does not fit, if masks matter to it.
            observed_mask: ObservedMask::find(observation_space, action_space).ok().flatten(),
            spaces,
            origin: Vec::new(),
            count,
            actions,
            current,
            mask: Vec::new(),
            has_masks: false,
        })
    }
}

impl Drop for VectorEnvs {
    fn drop(&mut self) {
        close(&self.adapter);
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

    fn set_origin(&mut self, origin: &[f64]) -> bool {
        origin.clone_into(&mut self.origin);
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
            self.read_batch(&fresh, |env| seeds.is_some() || envs.binary_search(&env).is_ok())
        })?;
        envs.iter().for_each(|&env| self.has_ended[env] = false);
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
            let rewards = rewards.as_array();
            self.has_masks = has_masks;
            outcomes.iter_mut().zip(envs).for_each(|(outcome, &env)| {
                *outcome = Outcome { reward: rewards[env], status: Status::Running }
            });
            // Without masks in it, only a reset reads `current` later, and one that follows no ending brings its own.
            if endings.is_none() && envs.len() == self.count && self.observed_mask.is_none() {
                return self.spaces.observations.read_into(
                    &current,
                    Some(self.count),
                    &self.origin,
                    observations,
                );
            }
            let (codes, finals) = endings.unwrap_or_else(|| (vec![0; self.count], Vec::new()));
            // An action that will be ignored is chosen for an earlier observation, which is no dummy.
            let is_ignored = self.resets_on_next_step;
            self.read_batch(&current, |env| !is_ignored || codes[env] & (TERMINATED | TRUNCATED) == 0)?;
            gather(&self.incoming, envs, observations);
            for ((outcome, &env), flat) in outcomes.iter_mut().zip(envs).zip(observations.chunks_mut(width)) {
                outcome.status = match codes[env] {
                    DUMMY => Status::Started,
                    code => Status::from_flags(code & TERMINATED != 0, code & TRUNCATED != 0),
                };
                self.has_ended[env] = matches!(outcome.status, Status::Terminated | Status::Truncated);
                // Nothing reads the observation of a step that terminates, so it may be any dummy.
                if outcome.status != Status::Terminated
                    && let Ok(at) = finals.binary_search_by_key(&env, |(env, _)| *env)
                {
                    self.spaces.observations.read_into(&finals[at].1, None, &self.origin, flat)?;
                }
            }
            Ok(())
        })
    }

    fn mask(&mut self, env: usize) -> Result<Option<&[bool]>, EnvError> {
        let method = if self.has_ended[env] { "final_mask" } else { "mask" };
        Ok(self.read_mask(method, env)?.then_some(&self.mask))
    }

    fn render(&mut self, env: usize) -> Result<Option<Frame>, EnvError> {
        render(&self.adapter, env)
    }

    fn episode_info(&mut self, env: usize) -> Result<Vec<(String, f64)>, EnvError> {
        in_python(|py| self.adapter.bind(py).call_method1("episode_info", (env,))?.extract())
    }

    fn episode_info_keys(&mut self, env: usize) -> Result<Vec<String>, EnvError> {
        in_python(|py| self.adapter.bind(py).call_method1("episode_info_keys", (env,))?.extract())
    }
}

impl VectorEnvs {
    /// Reads a batch of observations, and makes it the current one of each environment for which `is_current`.
    fn read_batch(&mut self, batch: &Bound<PyAny>, is_current: impl Fn(usize) -> bool) -> PyResult<()> {
        let codec = &self.spaces.observations;
        codec.read_into(batch, Some(self.count), &self.origin, &mut self.incoming)?;
        let rows = self.current.chunks_mut(codec.width).zip(self.incoming.chunks(codec.width)).enumerate();
        rows.filter(|&(env, _)| is_current(env)).for_each(|(_, (to, from))| to.copy_from_slice(from));
        Ok(())
    }

    /// Reads the mask that the adapter's `method` gives for `env`, and says whether there is one.
    fn read_mask(&mut self, method: &str, env: usize) -> Result<bool, EnvError> {
        Ok(self.has_masks
            && in_python(|py| {
                let mask = self.adapter.bind(py).call_method1(method, (env,))?;
                self.mask_reader.read(&self.spaces.spec.action_space, &mask, None, &mut self.mask)
            })?)
    }

    /// An environment that only steps because the others do must still get an action that it allows.
    fn keep_action_allowed(&mut self, env: usize) -> Result<(), EnvError> {
        if !self.read_mask("mask", env)? {
            if self.observed_mask.is_none() {
                return Ok(());
            }
            self.mask.clear();
        }
        let elements = self.spaces.spec.action_space.elements();
        self.mask.resize(elements.iter().filter_map(|element| element.choices()).sum(), true);
        if let Some(observed) = &self.observed_mask {
            observed.restrict(&self.current[env * self.spaces.observations.width..], &mut self.mask);
        }
        let mut flags = self.mask.iter();
        for (value, element) in self.actions[env * elements.len()..].iter_mut().zip(&elements) {
            let own = flags.by_ref().take(element.choices().unwrap_or(0));
            let allowed = own.enumerate().filter(|(_, flag)| **flag).last();
            *value = allowed.map_or(*value, |(index, _)| index as f32);
        }
        Ok(())
    }
}
