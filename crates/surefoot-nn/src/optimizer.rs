//! First-order optimisers. They descend: the gradient is that of a loss.

use surefoot_simd::{SimdLevel, with_simd};

use crate::buffer::Buffer;
use crate::model::Model;
use crate::team::Team;

const ADAM_BETAS: (f32, f32) = (0.9, 0.999);
const RMSPROP_DECAY: f32 = 0.99;
const EPSILON: f32 = 1e-5;
/// Parameters that are worth a second thread.
const SHARED_LEN: usize = 1 << 17;

/// The rule that turns gradients into steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptimizerKind {
    /// θ ← θ − rate·g
    Sgd,
    /// Kingma and Ba (2015), Algorithm 1, with β = (0.9, 0.999) and ε = 10⁻⁵.
    Adam,
    /// θ ← θ − rate·g / (√v + 10⁻⁵), where v averages g² with decay 0.99 (Tieleman and Hinton 2012).
    RmsProp,
}

/// An optimiser and its running averages.
#[derive(Clone)]
// Two optimisers often step at once on different threads.
#[repr(align(128))]
pub struct Optimizer {
    kind: OptimizerKind,
    steps: i32,
    mean: Buffer,
    square: Buffer,
}

impl Optimizer {
    /// An optimiser that has taken no step.
    pub fn new(kind: OptimizerKind) -> Self {
        Self { kind, steps: 0, mean: Buffer::default(), square: Buffer::default() }
    }

    /// The number of steps taken, and the running averages of g and g², which are empty until first used.
    pub fn state(&self) -> (u32, [&[f32]; 2]) {
        (self.steps.unsigned_abs(), [&self.mean, &self.square])
    }

    /// The optimiser that had the given [`Optimizer::state`].
    pub fn from_state(kind: OptimizerKind, steps: u32, [mean, square]: [Buffer; 2]) -> Self {
        Self { kind, steps: steps.try_into().unwrap_or(i32::MAX), mean, square }
    }

    /// Takes one step along `gradient` times `factor`.
    pub fn step(&mut self, team: &mut Team, model: &mut dyn Model, gradient: &[f32], factor: f32, rate: f32) {
        self.steps = self.steps.saturating_add(1);
        let rule = Rule { kind: self.kind, steps: self.steps, factor, rate };
        let len = |is_used: bool| if is_used { gradient.len() } else { 0 };
        let mean = self.mean.grow(len(self.kind == OptimizerKind::Adam));
        let square = self.square.grow(len(self.kind != OptimizerKind::Sgd));
        model.edit(&mut |parameters| {
            assert_eq!(parameters.len(), gradient.len());
            rule.share(team, [parameters, mean, square], gradient);
        });
    }
}

#[derive(Clone, Copy)]
struct Rule {
    kind: OptimizerKind,
    steps: i32,
    factor: f32,
    rate: f32,
}

impl Rule {
    /// `state` is the parameters and the two averages, which are empty if unused.
    fn share(self, team: &mut Team, state: [&mut [f32]; 3], gradient: &[f32]) {
        if team.size() == 1 || gradient.len() < SHARED_LEN {
            return with_simd!(SimdLevel::active(), _ => self.apply(state, gradient));
        }
        let half = (gradient.len() / 2).next_multiple_of(64);
        let [a, b, c] = state.map(|values| values.split_at_mut(half.min(values.len())));
        team.join(
            |team| self.share(team, [a.0, b.0, c.0], &gradient[..half]),
            |team| self.share(team, [a.1, b.1, c.1], &gradient[half..]),
        );
    }

    #[inline(always)]
    fn apply(self, [parameters, mean, square]: [&mut [f32]; 3], gradient: &[f32]) {
        let Self { factor, rate, .. } = self;
        match self.kind {
            OptimizerKind::Sgd => {
                for (parameter, g) in parameters.iter_mut().zip(gradient) {
                    *parameter -= rate * factor * g;
                }
            }
            OptimizerKind::Adam => {
                let (beta1, beta2) = ADAM_BETAS;
                // Both bias corrections move into the rate and ε, leaving one root and one division.
                let root = (1.0 - f64::from(beta2).powi(self.steps)).sqrt() as f32;
                let (rate, epsilon) = (rate * root / (1.0 - beta1.powi(self.steps)), EPSILON * root);
                let averages = mean.iter_mut().zip(square);
                for ((parameter, g), (mean, square)) in parameters.iter_mut().zip(gradient).zip(averages) {
                    let g = flush(factor * g, 1e-15);
                    *mean = average(*mean, g, beta1);
                    *square = average(*square, g * g, beta2);
                    *parameter -= rate * *mean / (square.sqrt() + epsilon);
                }
            }
            OptimizerKind::RmsProp => {
                for ((parameter, g), square) in parameters.iter_mut().zip(gradient).zip(square) {
                    let g = flush(factor * g, 1e-15);
                    *square = average(*square, g * g, RMSPROP_DECAY);
                    *parameter -= rate * g / (square.sqrt() + EPSILON);
                }
            }
        }
    }
}

/// One step of a moving average.
#[inline(always)]
fn average(old: f32, new: f32, decay: f32) -> f32 {
    flush(decay * old + (1.0 - decay) * new, 1e-30)
}

/// A dying unit's gradients, and their squares and averages, would decay into slow subnormal numbers.
#[inline(always)]
fn flush(value: f32, least: f32) -> f32 {
    if value.abs() < least { 0.0 } else { value }
}

/// The factor that brings a gradient of length `norm` within `max_norm`; `None` if it is not finite.
pub fn clip_factor(norm: f64, max_norm: Option<f64>) -> Option<f32> {
    norm.is_finite().then(|| max_norm.map_or(1.0, |max| (max / norm).min(1.0)) as f32)
}
