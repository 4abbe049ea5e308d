//! From raw observations to a model's inputs.
//!
//! In between is the stored form, which rollouts hold: the raw values, with images first and their bytes as bytes.

use std::borrow::Cow;
use std::sync::Arc;

use surefoot_base::Result;
use surefoot_env::{Element, Space};
use surefoot_nn::pixels::PixelScale;
use surefoot_nn::{RowWidth, Rows, RowsRef, Team, wide};

use super::basis::{Fourier, Tiling};
use super::features::Features;
use super::image_layout::ImageLayout;
use super::images::Image;
use super::normalizer::Normalizer;
use super::one_hot::OneHot;
use crate::spacing::{push, resize};

/// Inputs that are worth a thread to encode.
const SHARED_FLOATS: usize = 1 << 15;
const SHARED_PIXELS: usize = 1 << 20;

#[derive(Clone)]
pub(super) enum Coding {
    /// Quantities as they are, and choices one-hot.
    Dense,
    /// The same, after the images.
    Images(Arc<ImageLayout>),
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
    /// Of a row of inputs.
    pub width: RowWidth,
    pub normalizer: Option<Normalizer>,
}

impl Encoder {
    pub(super) fn new(space: &Space, coding: Coding, one_hot: OneHot) -> Self {
        let elements: Arc<[Element]> = space.elements().into();
        let inputs = |element: &Element| element.choices().map_or(1, |count| one_hot.digits(count).sum());
        let floats = match &coding {
            Coding::Dense => elements.iter().map(inputs).sum(),
            Coding::Images(image_layout) => {
                image_layout.floats.iter().map(|&at| inputs(&elements[at])).sum::<usize>()
            }
            Coding::Tiles(tiling) => tiling.grids,
            Coding::Fourier(fourier) => fourier.size(&elements),
            Coding::User(features, actions) => features.count().saturating_mul(*actions),
        };
        let width =
            RowWidth { pixels: if let Coding::Images(layout) = &coding { layout.pixels } else { 0 }, floats };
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
        matches!(self.coding, Coding::Dense | Coding::Images(_))
    }

    pub(super) fn image_layout(&self) -> Option<&ImageLayout> {
        if let Coding::Images(image_layout) = &self.coding { Some(image_layout) } else { None }
    }

    /// Each image in the order of the inputs, and whether it is bytes.
    pub fn images(&self) -> impl Iterator<Item = (Image, bool)> {
        self.image_layout().into_iter().flat_map(|layout| {
            layout.images.iter().enumerate().map(|(index, &image)| (image, index < layout.byte_images))
        })
    }

    /// Of an observation in the stored form.
    #[inline]
    pub fn stored_width(&self) -> RowWidth {
        self.image_layout().map_or(RowWidth::of_floats(self.raw_width()), ImageLayout::width)
    }

    /// Appends the stored form of rows of `raw` observations to `stored`.
    #[inline(always)]
    pub fn store(&self, raw: &[f32], stored: &mut Rows) {
        stored.width = self.stored_width();
        match self.image_layout() {
            None => push(&mut stored.floats, raw),
            Some(layout) => raw.chunks_exact(self.raw_width()).for_each(|raw| layout.push(raw, stored)),
        }
    }

    /// The stored form of rows of `raw` observations. It is written to `buffer` if it differs.
    #[inline]
    pub fn stored<'a>(&self, raw: &'a [f32], buffer: &'a mut Rows) -> RowsRef<'a> {
        if self.image_layout().is_none() {
            return RowsRef::of_floats(raw, self.raw_width());
        }
        buffer.truncate(0);
        self.store(raw, buffer);
        buffer.view()
    }

    /// The inverse of [`Encoder::stored`].
    pub fn raw<'a>(&self, stored: RowsRef<'a>) -> Cow<'a, [f32]> {
        let Some(layout) = self.image_layout() else { return stored.floats.into() };
        let mut raw = vec![0.0; stored.count() * self.raw_width()];
        raw.chunks_exact_mut(self.raw_width())
            .enumerate()
            .for_each(|(row, raw)| layout.write_raw(stored.row(row), raw));
        raw.into()
    }

    pub fn elements(&self) -> &[Element] {
        &self.elements
    }

    /// The elements that are in images.
    pub fn pixels(&self) -> impl Iterator<Item = usize> {
        self.image_layout().into_iter().flat_map(|image_layout| &image_layout.spans).cloned().flatten()
    }

    /// Each quantity outside the images: its place among the stored floats, and its element.
    pub fn quantities(&self) -> impl Iterator<Item = (usize, usize)> {
        let places = self.image_layout().map_or(0, ImageLayout::image_floats)..self.stored_width().floats;
        places
            .map(|place| {
                (place, self.image_layout().map_or(place, |image_layout| image_layout.floats[place]))
            })
            .filter(|&(_, index)| self.elements[index].choices().is_none())
    }

    /// What a model has to apply to the pixels that stay bytes.
    pub fn pixel_scale(&self) -> Option<Arc<PixelScale>> {
        Some(self.image_layout()?.pixel_scale(self.normalizer.as_ref()?).into())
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

    /// Replaces `inputs` with the rows for `stored` observations, which must have no fault.
    pub fn encode(&self, team: &mut Team, stored: RowsRef, inputs: &mut Rows) -> Result<()> {
        let (from, to) = (self.stored_width().floats, self.width.floats);
        inputs.width = self.width;
        resize(&mut inputs.pixels, stored.pixels.len());
        team.split(&mut inputs.pixels, SHARED_PIXELS, |start, pixels| {
            pixels.copy_from_slice(&stored.pixels[start..][..pixels.len()])
        });
        resize(&mut inputs.floats, stored.count() * to);
        if self.user_features().is_some() || inputs.floats.is_empty() {
            return self.write(stored.floats, &mut inputs.floats);
        }
        team.split(&mut inputs.floats, SHARED_FLOATS.next_multiple_of(to), |start, inputs| {
            let own = &stored.floats[start / to * from..][..inputs.len() / to * from];
            self.write(own, inputs).expect("only the user's features can fail");
        });
        Ok(())
    }

    /// The same for a few `rows`, with the floats in `buffer` and the pixels where they are.
    #[inline]
    pub fn encode_few<'a>(
        &self,
        stored: RowsRef<'a>,
        rows: usize,
        buffer: &'a mut Vec<f32>,
    ) -> Result<RowsRef<'a>> {
        resize(buffer, rows * self.width.floats);
        self.write(stored.floats, buffer)?;
        Ok(RowsRef { width: self.width, pixels: stored.pixels, floats: buffer })
    }

    /// Turns the floats of stored `observations` into those of `inputs`.
    #[inline]
    fn write(&self, observations: &[f32], inputs: &mut [f32]) -> Result<()> {
        if inputs.is_empty() {
            return Ok(());
        }
        let rows = observations
            .chunks_exact(self.stored_width().floats)
            .zip(inputs.chunks_exact_mut(self.width.floats));
        match (&self.coding, &self.normalizer) {
            (Coding::Dense, _) if self.has_choices => {
                rows.for_each(|(raw, row)| self.code_each(0.., raw, row))
            }
            (Coding::Images(layout), _) => {
                rows.for_each(|(stored, row)| self.code_each(layout.floats.iter().copied(), stored, row))
            }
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
