//! The user's own state-action features φ(s, a), for a linear softmax policy.

use std::any::Any;
use std::sync::Arc;

use surefoot_base::{Error, Result, refuse};
use surefoot_env::EnvError;

/// Computes φ(s, a). Closures get there through [`Features::from_fn`].
pub trait FeatureFunction: Any + Send + Sync {
    /// Writes the features of a flat `observation` and an `action` index into `features`, which holds zeros.
    fn write(&self, observation: &[f32], action: usize, features: &mut [f32]) -> Result<(), EnvError>;
}

struct Closure<F>(F);

impl<F: Fn(&[f32], usize, &mut [f32]) + Send + Sync + 'static> FeatureFunction for Closure<F> {
    fn write(&self, observation: &[f32], action: usize, features: &mut [f32]) -> Result<(), EnvError> {
        self.0(observation, action, features);
        Ok(())
    }
}

/// State-action features: π(a|s) ∝ exp(θ·φ(s, a)).
#[derive(Clone)]
pub enum Features {
    /// An array, which is saved with the policy.
    Array {
        /// States, actions and features.
        shape: [usize; 3],
        /// The array in row-major order.
        values: Arc<[f32]>,
    },
    /// A function, which no file holds: it has to be passed again to load the policy.
    Function {
        /// The length of φ.
        count: usize,
        /// Computes φ.
        function: Arc<dyn FeatureFunction>,
    },
}

impl Features {
    /// Features of length `count` from `write(observation, action, features)`; `features` starts as zeros.
    pub fn from_fn(count: usize, write: impl Fn(&[f32], usize, &mut [f32]) + Send + Sync + 'static) -> Self {
        Self::Function { count, function: Arc::new(Closure(write)) }
    }

    /// Features from a row-major array of `shape` [states, actions, features].
    pub fn from_array(shape: [usize; 3], values: Vec<f32>) -> Result<Self> {
        if shape.iter().fold(1_usize, |size, &side| size.saturating_mul(side)) != values.len() {
            refuse!("the feature array has {} values, which is not the shape {shape:?}", values.len());
        }
        if let Some(at) = values.iter().position(|value| !value.is_finite()) {
            refuse!(
                "the features of state {}, action {} are not finite",
                at / shape[2] / shape[1],
                at / shape[2] % shape[1]
            );
        }
        Ok(Self::Array { shape, values: values.into() })
    }

    /// The length of φ.
    pub fn count(&self) -> usize {
        match *self {
            Self::Array { shape: [_, _, count], .. } | Self::Function { count, .. } => count,
        }
    }

    /// Writes φ(s, a) for each action in turn.
    pub(crate) fn write(&self, observation: &[f32], row: &mut [f32]) -> Result<()> {
        match self {
            Self::Array { values, .. } => {
                row.copy_from_slice(&values[observation[0] as usize * row.len()..][..row.len()])
            }
            Self::Function { count, function } => {
                row.fill(0.0);
                for (action, features) in row.chunks_mut(*count).enumerate() {
                    function.write(observation, action, features)?;
                    if !features.iter().all(|value| value.is_finite()) {
                        return Err(Error::Env(
                            format!("the features of action {action} at {observation:?} are not finite")
                                .into(),
                        ));
                    }
                }
            }
        }
        Ok(())
    }
}
