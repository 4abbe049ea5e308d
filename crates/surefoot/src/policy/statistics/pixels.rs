//! Standardising images. Each pixel has its own mean and deviation, and each channel one range.

use surefoot_env::Element;

use super::moments::Moments;
use crate::policy::normalizer::{CLIP, Normalizer};
use crate::policy::{Encoder, is_bounded};

/// A pixel's deviation counts as at least this share of its range, or one that seldom changes would be huge when it does.
const LEAST_DEVIATION: f32 = 1.0 / 16.0;

/// Sets the images' part of `normalizer` from the `moments` of their pixels, if there are any.
pub(super) fn fit(encoder: &Encoder, mut moments: &[Moments], normalizer: &mut Normalizer) {
    for (image, span) in encoder
        .image_layout()
        .iter()
        .flat_map(|image_layout| image_layout.images.iter().zip(&image_layout.spans))
    {
        let Some(pixels) = moments.split_off(..span.len()) else { return };
        let picture = image.picture();
        let (depth, plane) = (picture.depth, pixels.len() / picture.planes);
        let channel_of = |at: usize| at / plane * depth + at % depth;
        let mut channels = vec![Moments::EMPTY; picture.planes * depth];
        pixels.iter().enumerate().for_each(|(at, &pixel)| channels[channel_of(at)].widen(pixel));
        for (at, (pixel, index)) in pixels.iter().zip(span.clone()).enumerate() {
            let channel = channels[channel_of(at)];
            let least = LEAST_DEVIATION * range(encoder.elements()[index], channel);
            let within_clip = channel.farthest_from(pixel.mean) as f32 / CLIP;
            normalizer.mean[index] = pixel.mean as f32;
            normalizer.scale[index] = (pixel.deviation() as f32).hypot(least).max(within_clip).recip();
        }
    }
}

/// The declared range, unless the `channel` uses less than half of it, as a board of zeros and ones in bytes does.
fn range(element: Element, channel: Moments) -> f32 {
    let seen = channel.range() as f32;
    match element {
        Element::Real { low, high, .. }
            if is_bounded(low, high) && low < high && (channel.is_constant() || 2.0 * seen >= high - low) =>
        {
            high - low
        }
        _ if channel.is_constant() => LEAST_DEVIATION.recip(),
        _ => seen,
    }
}
