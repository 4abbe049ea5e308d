//! From raw observations to a model's inputs.

use std::sync::Arc;

use surefoot_env::{Element, Space};

use super::basis::{Fourier, Tiling};
use super::features::Features;
use super::normalizer::Normalizer;
use crate::error::Result;
use crate::spacing::resize;

#[derive(Clone)]
pub(super) enum Coding {
    /// Quantities as they are, and choices one-hot.
    Dense,
    /// Indices into a table.
    Tiles(Tiling),
    Fourier(Fourier),
    /// φ(s, a) for each of this many actions.
    User(Features, usize),
}

/// Turns rows of flat observations into rows of model inputs.
#[derive(Clone)]
pub(crate) struct Encoder {
    pub(super) coding: Coding,
    elements: Arc<[Element]>,
    has_choices: bool,
    /// Floats in a row of inputs.
    pub width: usize,
    pub normalizer: Option<Normalizer>,
}

impl Encoder {
    pub(super) fn new(space: &Space, coding: Coding) -> Self {
        let elements: Arc<[Element]> = space.elements().into();
        let width = match &coding {
            Coding::Dense => elements.iter().map(|element| element.choices().unwrap_or(1)).sum(),
            Coding::Tiles(tiling) => tiling.grids,
            Coding::Fourier(fourier) => fourier.size(&elements),
            Coding::User(features, actions) => features.count().saturating_mul(*actions),
        };
        let has_choices = elements.iter().any(|element| matches!(element, Element::Choice(_)));
        Self { coding, elements, has_choices, width, normalizer: None }
    }

    /// Quantities as they are, and choices one-hot.
    pub fn dense(space: &Space) -> Self {
        Self::new(space, Coding::Dense)
    }

    /// Floats in a flat observation.
    pub fn raw_width(&self) -> usize {
        self.elements.len()
    }

    /// The size of the table, if the inputs are indices into one.
    pub fn table_size(&self) -> Option<usize> {
        if let Coding::Tiles(tiling) = self.coding { Some(tiling.size(&self.elements)) } else { None }
    }

    pub fn is_dense(&self) -> bool {
        matches!(self.coding, Coding::Dense)
    }

    /// Makes every quantity look like zero.
    pub fn blind(&mut self) {
        let zeros = vec![0.0; self.raw_width()];
        self.normalizer = Some(Normalizer { count: 0.0, mean: zeros.clone(), scale: zeros });
    }

    pub fn user_features(&self) -> Option<&Features> {
        if let Coding::User(features, _) = &self.coding { Some(features) } else { None }
    }

    /// The first value that no model could take, as its row and a description.
    #[inline]
    pub fn find_fault(&self, observations: &[f32]) -> Option<(usize, String)> {
        if !self.has_choices && observations.iter().fold(true, |finite, value| finite & value.is_finite()) {
            return None;
        }
        observations.iter().zip(self.elements.iter().cycle()).enumerate().find_map(
            |(at, (&value, element))| {
                let fault = element.fault(value)?;
                Some((at / self.raw_width(), format!("feature {} {fault}", at % self.raw_width())))
            },
        )
    }

    /// Replaces `inputs` with the rows for `observations`, which must have no fault.
    #[inline]
    pub fn encode(&self, observations: &[f32], inputs: &mut Vec<f32>) -> Result<()> {
        resize(inputs, observations.len() / self.raw_width() * self.width);
        let rows = observations.chunks_exact(self.raw_width()).zip(inputs.chunks_exact_mut(self.width));
        match (&self.coding, &self.normalizer) {
            (Coding::Dense, _) if self.has_choices => rows.for_each(|(raw, row)| self.one_hot(raw, row)),
            (Coding::Dense, None) => inputs.copy_from_slice(observations),
            (Coding::Dense, Some(Normalizer { mean, scale, .. })) => {
                for (raw, row) in rows {
                    for ((input, &value), (&mean, &scale)) in
                        row.iter_mut().zip(raw).zip(mean.iter().zip(scale))
                    {
                        *input = Normalizer::apply(value, mean, scale);
                    }
                }
            }
            (Coding::Tiles(tiling), _) => rows.for_each(|(raw, row)| tiling.write(&self.elements, raw, row)),
            (Coding::Fourier(fourier), _) => {
                rows.for_each(|(raw, row)| fourier.write(&self.elements, raw, row))
            }
            (Coding::User(features, _), _) => {
                rows.into_iter().try_for_each(|(raw, row)| features.write(raw, row))?
            }
        }
        Ok(())
    }

    fn one_hot(&self, observation: &[f32], row: &mut [f32]) {
        row.fill(0.0);
        let mut at = 0;
        for (index, (&element, &value)) in self.elements.iter().zip(observation).enumerate() {
            if let Element::Choice(count) = element {
                row[at + value as usize] = 1.0;
                at += count;
            } else {
                row[at] = self
                    .normalizer
                    .as_ref()
                    .map_or(value, |n| Normalizer::apply(value, n.mean[index], n.scale[index]));
                at += 1;
            }
        }
    }
}
