//! Between pixels as bytes and pixels as floats.

use surefoot_simd::{SimdLevel, with_simd};

/// How bytes become a network's inputs: x ↦ (x − mean)·scale, cut to ±`clip`. Without one, x ↦ x/255.
#[derive(Clone, Debug, PartialEq)]
pub struct PixelScale {
    /// One for each pixel of a row of inputs.
    pub mean: Vec<f32>,
    /// Likewise.
    pub scale: Vec<f32>,
    /// The largest size of a result.
    pub clip: f32,
}

/// Rounds each of `values` to the nearest of 0 to 255.
pub fn to_bytes(values: &[f32], bytes: &mut [u8]) {
    with_simd!(SimdLevel::active(), _ => {
        for (byte, value) in bytes.iter_mut().zip(values) {
            // Adding 2²³ leaves the rounded value in the lowest bits, and unlike a cast it vectorises.
            *byte = (value.clamp(0.0, 255.0) + 8_388_608.0).to_bits() as u8;
        }
    });
}

/// Scales `bytes`, which begin at pixel `start` of their row.
pub(crate) fn scale(bytes: &[u8], start: usize, by: Option<&PixelScale>, values: &mut [f32]) {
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
