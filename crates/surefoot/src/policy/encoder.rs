//! From raw observations to a model's inputs.
//!
//! In between is the stored form, which rollouts hold. It differs from the raw one only if there are images.

use std::borrow::Cow;
use std::sync::Arc;

use surefoot_env::{Element, Space};
use surefoot_nn::pixels::PixelScale;
use surefoot_nn::{Team, wide};

use super::basis::{Fourier, Tiling};
use super::features::Features;
use super::normalizer::Normalizer;
use super::one_hot::OneHot;
use super::packing::Packing;
use crate::error::Result;
use crate::spacing::{push, resize};

/// Inputs that are worth a thread to encode.
const SHARED_FLOATS: usize = 1 << 15;

#[derive(Clone)]
pub(super) enum Coding {
    /// Quantities as they are, and choices one-hot.
    Dense,
    /// The same, after the images.
    Pixels(Arc<Packing>),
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
    pub(super) one_hot: OneHot,
    /// Floats in a row of inputs.
    pub width: usize,
    pub normalizer: Option<Normalizer>,
}

impl Encoder {
    pub(super) fn new(space: &Space, coding: Coding, one_hot: OneHot) -> Self {
        let elements: Arc<[Element]> = space.elements().into();
        let inputs = |element: &Element| element.choices().map_or(1, |count| one_hot.digits(count).sum());
        let width = match &coding {
            Coding::Dense => elements.iter().map(inputs).sum(),
            Coding::Pixels(packing) => {
                packing.words + packing.floats.iter().map(|&at| inputs(&elements[at])).sum::<usize>()
            }
            Coding::Tiles(tiling) => tiling.grids,
            Coding::Fourier(fourier) => fourier.size(&elements),
            Coding::User(features, actions) => features.count().saturating_mul(*actions),
        };
        let has_choices = elements.iter().any(|element| matches!(element, Element::Choice(_)));
        Self { coding, elements, has_choices, one_hot, width, normalizer: None }
    }

    /// Quantities as they are, and choices one-hot.
    pub fn dense(space: &Space) -> Self {
        Self::new(space, Coding::Dense, OneHot(None))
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
        matches!(self.coding, Coding::Dense | Coding::Pixels(_))
    }

    pub(super) fn packing(&self) -> Option<&Packing> {
        if let Coding::Pixels(packing) = &self.coding { Some(packing) } else { None }
    }

    /// Floats in the stored form of an observation.
    pub fn stored_width(&self) -> usize {
        self.packing().map_or(self.raw_width(), Packing::width)
    }

    /// Appends the stored form of rows of `raw` observations to `stored`.
    #[inline(always)]
    pub fn store(&self, raw: &[f32], stored: &mut Vec<f32>) {
        let Some(packing) = self.packing() else { return push(stored, raw) };
        for raw in raw.chunks_exact(self.raw_width()) {
            let start = stored.len();
            stored.resize(start + packing.width(), 0.0);
            packing.pack(raw, &mut stored[start..]);
        }
    }

    /// The stored form of rows of `raw` observations. It is written to `buffer` if it differs.
    #[inline]
    pub fn stored<'a>(&self, raw: &'a [f32], buffer: &'a mut Vec<f32>) -> &'a [f32] {
        if self.packing().is_none() {
            return raw;
        }
        buffer.clear();
        self.store(raw, buffer);
        buffer
    }

    /// The inverse of [`Encoder::stored`].
    pub fn raw<'a>(&self, stored: &'a [f32]) -> Cow<'a, [f32]> {
        let Some(packing) = self.packing() else { return stored.into() };
        let mut raw = vec![0.0; stored.len() / packing.width() * self.raw_width()];
        let rows = stored.chunks_exact(packing.width()).zip(raw.chunks_exact_mut(self.raw_width()));
        rows.for_each(|(row, raw)| packing.unpack(row, raw));
        raw.into()
    }

    pub fn elements(&self) -> &[Element] {
        &self.elements
    }

    /// The elements that are in images.
    pub fn pixels(&self) -> impl Iterator<Item = usize> {
        self.packing().into_iter().flat_map(|packing| &packing.spans).cloned().flatten()
    }

    /// Each quantity outside the images: its place in the stored form, and its element.
    pub fn quantities(&self) -> impl Iterator<Item = (usize, usize)> {
        let places = self.packing().map_or(0, Packing::image_width)..self.stored_width();
        places
            .map(|place| {
                (place, self.packing().map_or(place, |packing| packing.floats[place - packing.words]))
            })
            .filter(|&(_, index)| self.elements[index].choices().is_none())
    }

    /// What a model has to apply to the pixels that stay packed.
    pub fn pixel_scale(&self) -> Option<Arc<PixelScale>> {
        Some(self.packing()?.pixel_scale(self.normalizer.as_ref()?).into())
    }

    pub fn user_features(&self) -> Option<&Features> {
        if let Coding::User(features, _) = &self.coding { Some(features) } else { None }
    }

    /// The first value that no model could take, as its row and a description.
    #[inline]
    pub fn find_fault(&self, observations: &[f32]) -> Option<(usize, String)> {
        if !self.has_choices && !wide::any(observations, |value| !value.is_finite()) {
            return None;
        }
        observations.iter().zip(self.elements.iter().cycle()).enumerate().find_map(
            |(at, (&value, element))| {
                let fault = element.fault(value)?;
                Some((at / self.raw_width(), format!("feature {} {fault}", at % self.raw_width())))
            },
        )
    }

    /// Replaces `inputs` with the rows for stored `observations`, which must have no fault.
    #[inline]
    pub fn encode(&self, observations: &[f32], inputs: &mut Vec<f32>) -> Result<()> {
        resize(inputs, observations.len() / self.stored_width() * self.width);
        self.write(observations, inputs)
    }

    /// The same for a whole batch.
    pub fn encode_many(&self, team: &mut Team, observations: &[f32], inputs: &mut Vec<f32>) -> Result<()> {
        if self.user_features().is_some() {
            return self.encode(observations, inputs);
        }
        let stored = self.stored_width();
        resize(inputs, observations.len() / stored * self.width);
        team.split(inputs, SHARED_FLOATS.next_multiple_of(self.width), |start, inputs| {
            let own = &observations[start / self.width * stored..][..inputs.len() / self.width * stored];
            self.write(own, inputs).expect("only the user's features can fail");
        });
        Ok(())
    }

    #[inline]
    fn write(&self, observations: &[f32], inputs: &mut [f32]) -> Result<()> {
        let rows = observations.chunks_exact(self.stored_width()).zip(inputs.chunks_exact_mut(self.width));
        match (&self.coding, &self.normalizer) {
            (Coding::Dense, _) if self.has_choices => {
                rows.for_each(|(raw, row)| self.code_each(0.., raw, row))
            }
            (Coding::Pixels(packing), _) => rows.for_each(|(stored, row)| {
                row[..packing.words].copy_from_slice(&stored[..packing.words]);
                self.code_each(
                    packing.floats.iter().copied(),
                    &stored[packing.words..],
                    &mut row[packing.words..],
                );
            }),
            (Coding::Dense, None) => inputs.copy_from_slice(observations),
            (Coding::Dense, Some(normalizer)) => wide::run(
                observations.len(),
                #[inline(always)]
                || {
                    for (raw, row) in rows {
                        normalizer.apply_to_row(raw, row);
                    }
                },
            ),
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

    /// Codes `values`, which are the raw elements with these `indices`.
    fn code_each(&self, indices: impl Iterator<Item = usize>, values: &[f32], row: &mut [f32]) {
        row.fill(0.0);
        let mut at = 0;
        for (index, &value) in indices.zip(values) {
            if let Element::Choice(count) = self.elements[index] {
                at += self.one_hot.write(count, value as usize, &mut row[at..]);
            } else {
                row[at] = self.normalizer.as_ref().map_or(value, |normalizer| normalizer.apply(index, value));
                at += 1;
            }
        }
    }
}
