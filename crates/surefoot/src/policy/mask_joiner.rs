//! Obeying two masks at once.

use super::Policy;

/// Joins the mask in an observation to one that is given beside it.
#[derive(Default)]
pub(crate) struct MaskJoiner {
    flags: Vec<bool>,
    /// Whether a given mask has ever forbidden an action that the observation allowed.
    pub has_needed_given: bool,
}

impl MaskJoiner {
    /// The actions that both allow; `None` allows all. A `given` mask of the wrong length is passed on as it is.
    #[inline]
    pub fn join<'a>(
        &'a mut self,
        policy: &Policy,
        observation: &[f32],
        given: Option<&'a [bool]>,
    ) -> Option<&'a [bool]> {
        let count = policy.layout.logits;
        let Some(observed) =
            policy.observed_mask.as_ref().filter(|_| given.is_none_or(|all| all.len() == count))
        else {
            self.has_needed_given =
                self.has_needed_given || given.is_some_and(|given| given.contains(&false));
            return given;
        };
        self.flags.clear();
        self.flags.resize(count, true);
        observed.restrict(observation, &mut self.flags);
        for (flag, &allowed) in self.flags.iter_mut().zip(given.unwrap_or_default()) {
            self.has_needed_given |= *flag && !allowed;
            *flag &= allowed;
        }
        Some(&self.flags)
    }
}
