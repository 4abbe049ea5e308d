//! Fixed features of a state: its index, tile coding and the Fourier basis.

use std::f32::consts::PI;

use surefoot_env::Element;

use super::bounds::is_bounded;

/// Where `value` lies in its range, from 0 to 1. An unbounded range is squashed, most finely around zero.
fn position(element: Element, value: f32) -> f32 {
    match element {
        Element::Real { low, high, .. } if is_bounded(low, high) && low < high => {
            ((value - low) / (high - low)).clamp(0.0, 1.0)
        }
        Element::Real { .. } => 0.5 + 0.5 * value / (1.0 + value.abs()),
        Element::Choice(count) => value / (count - 1).max(1) as f32,
    }
}

/// Grids over the observation space, each shifted from the last. A state lies in one tile of each.
///
/// A discrete element has a tile per value, so one grid over discrete elements numbers the states.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tiling {
    pub grids: usize,
    pub tiles: usize,
}

impl Tiling {
    /// How far `grid` is moved along `dimension`, in tiles. Odd multiples keep the grids off the diagonal.
    pub fn shift(self, grid: usize, dimension: usize) -> f32 {
        (grid * (2 * dimension + 1) % self.grids) as f32 / self.grids as f32
    }

    pub fn side(self, element: Element) -> usize {
        match element {
            // The shift pushes the top of the range into one more tile.
            Element::Real { .. } => self.tiles + 1,
            Element::Choice(count) => count,
        }
    }

    /// The tiles in all grids together.
    pub fn size(self, elements: &[Element]) -> usize {
        elements.iter().fold(self.grids, |size, &element| size.saturating_mul(self.side(element)))
    }

    /// Writes the index of the state's tile in each grid.
    pub fn write(self, elements: &[Element], observation: &[f32], indices: &mut [f32]) {
        for (grid, index) in indices.iter_mut().enumerate() {
            let mut tile = grid;
            for (dimension, (&element, &value)) in elements.iter().zip(observation).enumerate() {
                let cell = match element {
                    Element::Choice(_) => value as usize,
                    Element::Real { .. } => {
                        let shift = self.shift(grid, dimension);
                        ((position(element, value) * self.tiles as f32 + shift) as usize).min(self.tiles)
                    }
                };
                tile = tile * self.side(element) + cell;
            }
            *index = tile as f32;
        }
    }
}

/// cos(π c·x) for every vector c of whole numbers up to `order` (Konidaris et al. 2011).
#[derive(Clone, Copy, Debug)]
pub(super) struct Fourier {
    pub order: usize,
}

impl Fourier {
    pub fn size(self, elements: &[Element]) -> usize {
        elements.iter().fold(1, |size: usize, _| size.saturating_mul(self.order.saturating_add(1)))
    }

    pub fn write(self, elements: &[Element], observation: &[f32], features: &mut [f32]) {
        // The angles of the frequencies so far are repeated, with more added, for each further dimension.
        features[0] = 0.0;
        let mut done = 1;
        for (&element, &value) in elements.iter().zip(observation) {
            let angle = PI * position(element, value);
            for index in done..done * (self.order + 1) {
                features[index] = features[index - done] + angle;
            }
            done *= self.order + 1;
        }
        features.iter_mut().for_each(|feature| *feature = feature.cos());
    }
}
