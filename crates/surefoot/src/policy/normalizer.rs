//! Standardising observations.

/// The largest size of an input. A larger one would saturate the whole network.
pub(crate) const CLIP: f32 = 10.0;
/// The deviations from the mean at which a feature's [`Tails`] begin.
pub(crate) const TAIL_START: f32 = 5.0;

/// The statistics of observations at one instant, frozen into a policy: x ↦ clip((x − mean)·scale).
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Normalizer {
    /// The observations behind it, which tells fine-tuning how much to trust it.
    pub count: f64,
    pub mean: Vec<f32>,
    pub scale: Vec<f32>,
    /// Only if some feature has had values that the clip would cut off.
    pub tails: Option<Tails>,
}

/// What keeps far values apart within the clip.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tails {
    /// Of each feature beyond [`TAIL_START`], where that before it is 1.
    pub slope: Vec<f32>,
    /// Added after the clip, so that a feature which is nearly always in a tail is nearly always 0.
    pub shift: Vec<f32>,
}

impl Tails {
    /// Tails that change nothing.
    pub fn straight(width: usize) -> Self {
        Self { slope: vec![1.0; width], shift: vec![0.0; width] }
    }

    /// The input for a `standard` value.
    #[inline(always)]
    pub fn apply(standard: f32, slope: f32, shift: f32) -> f32 {
        let bent = standard.clamp(-TAIL_START, TAIL_START) * (1.0 - slope) + standard * slope;
        bent.clamp(-CLIP, CLIP) + shift
    }
}

impl Normalizer {
    /// One that makes every quantity look like zero.
    pub fn zeroing(width: usize) -> Self {
        Self { count: 0.0, mean: vec![0.0; width], scale: vec![0.0; width], tails: None }
    }

    /// The input for the `value` of the element at `index`.
    #[inline(always)]
    pub fn apply(&self, index: usize, value: f32) -> f32 {
        let standard = (value - self.mean[index]) * self.scale[index];
        match &self.tails {
            Some(Tails { slope, shift }) => Tails::apply(standard, slope[index], shift[index]),
            None => standard.clamp(-CLIP, CLIP),
        }
    }

    /// The same for every element of an observation, in loops that vectorise.
    #[inline(always)]
    pub fn apply_to_row(&self, raw: &[f32], row: &mut [f32]) {
        let standard = raw.iter().zip(self.mean.iter().zip(&self.scale));
        let pairs = row.iter_mut().zip(standard.map(|(value, (mean, scale))| (value - mean) * scale));
        match &self.tails {
            Some(Tails { slope, shift }) => {
                pairs.zip(slope.iter().zip(shift)).for_each(|((input, standard), (&slope, &shift))| {
                    *input = Tails::apply(standard, slope, shift)
                })
            }
            None => pairs.for_each(|(input, standard)| *input = standard.clamp(-CLIP, CLIP)),
        }
    }
}
