//! Pixels as bytes, four to each `f32` of a row of inputs.

use surefoot_simd::{SimdLevel, with_simd};

/// How bytes become a network's inputs: x ↦ (x − mean)·scale, cut to ±`clip`. Without one, x ↦ x/255.
#[derive(Clone, Debug, PartialEq)]
pub struct PixelScale {
    /// One for each byte of a row of inputs, up to its last pixel.
    pub mean: Vec<f32>,
    /// Likewise.
    pub scale: Vec<f32>,
    /// The largest size of a result.
    pub clip: f32,
}

/// The floats that hold `count` pixels.
pub fn words(count: usize) -> usize {
    count.div_ceil(size_of::<f32>())
}

/// Packs `values`, rounded to the nearest of 0 to 255, into `words`.
pub fn pack(values: &[f32], words: &mut [f32]) {
    let (bytes, padding) = bytemuck::cast_slice_mut::<f32, u8>(words).split_at_mut(values.len());
    with_simd!(SimdLevel::active(), _ => {
        for (byte, value) in bytes.iter_mut().zip(values) {
            // Adding 2²³ leaves the rounded value in the lowest bits, and unlike a cast it vectorises.
            *byte = (value.clamp(0.0, 255.0) + 8_388_608.0).to_bits() as u8;
        }
    });
    padding.fill(0);
}

/// Scales the pixels in `words`, which start at word `offset` of their row.
pub(crate) fn scale(words: &[f32], offset: usize, by: Option<&PixelScale>, values: &mut [f32]) {
    let (bytes, start) = (bytemuck::cast_slice::<f32, u8>(words), offset * size_of::<f32>());
    with_simd!(SimdLevel::active(), _ => match by {
        None => values.iter_mut().zip(bytes).for_each(|(value, &byte)| *value = f32::from(byte) * (1.0 / 255.0)),
        Some(&PixelScale { ref mean, ref scale, clip }) => {
            let moments = mean[start..].iter().zip(&scale[start..]);
            for ((value, &byte), (mean, scale)) in values.iter_mut().zip(bytes).zip(moments) {
                let standard = (f32::from(byte) - mean) * scale;
                let capped = if standard < clip { standard } else { clip };
                *value = if capped > -clip { capped } else { -clip };
            }
        }
    });
}
