//! An action mask that is part of the observation, as in PettingZoo and RLlib.

use std::ops::Range;

use surefoot_base::{Error, Result};
use surefoot_env::Space;

/// Where an observation says which discrete actions are allowed.
///
/// It is the entry of a dictionary, at any depth, with one of the [`ObservedMask::KEYS`]. Of a stack of frames,
/// the newest counts.
#[derive(Clone, Debug)]
pub struct ObservedMask {
    /// In the order of the actions. An action that is in none of them is always allowed.
    pub(super) arrays: Vec<MaskArray>,
}

/// One array of a mask.
#[derive(Clone, Debug)]
pub(super) struct MaskArray {
    /// Its place in a flat observation.
    pub columns: Range<usize>,
    /// The discrete actions that it is about.
    pub logits: Range<usize>,
    /// Whether its space has negative values, so that it may allow with 0 and forbid with a value below that.
    pub may_be_additive: bool,
}

/// A part of a space, and where it starts: among the columns of an observation, or among the discrete actions.
#[derive(Clone, Copy)]
struct Part<'a> {
    key: Option<&'a str>,
    space: &'a Space,
    start: usize,
}

impl ObservedMask {
    /// The names of a mask, in an observation and in `info`.
    pub const KEYS: [&str; 2] = ["action_mask", "action_masks"];
    /// What Python and ONNX raise an additive mask's lower values to, since a network's inputs must be finite.
    pub const FLOOR: f32 = -1e9;

    /// The mask that `observations` hold for `actions`, if any. One that does not fit the actions is an error.
    pub fn find(observations: &Space, actions: &Space) -> Result<Option<Self>> {
        let mut mask = Self { arrays: Vec::new() };
        let whole = |space| Part { key: None, space, start: 0 };
        mask.search(whole(observations), whole(actions)).map_err(|reason| {
            Error::Invalid(format!(
                "the action mask in the observation does not fit the actions: {reason}. \
                 If it is no mask, give it another key, or set action_masking to false"
            ))
        })?;
        mask.arrays.sort_by_key(|array| array.logits.start);
        Ok((!mask.arrays.is_empty()).then_some(mask))
    }

    /// Clears the flag of each discrete action that `observation` forbids.
    pub fn restrict(&self, observation: &[f32], flags: &mut [bool]) {
        for MaskArray { columns, logits, may_be_additive } in &self.arrays {
            let values = &observation[columns.clone()];
            let is_additive = *may_be_additive && !values.iter().any(|&value| value > 0.0);
            for (flag, &value) in flags[logits.clone()].iter_mut().zip(values) {
                *flag &= if is_additive { value >= 0.0 } else { value > 0.0 };
            }
        }
    }

    /// Whether it reads this element of an observation.
    pub(super) fn covers(&self, index: usize) -> bool {
        self.arrays.iter().any(|array| array.columns.contains(&index))
    }

    fn search(&mut self, observed: Part, actions: Part) -> Result<(), String> {
        if count_logits(actions.space) == 0 {
            return Ok(());
        }
        let parts = observed.parts(Space::width);
        if let Some(mask) = Self::KEYS.iter().find_map(|&key| parts.iter().find(|part| part.key == Some(key)))
        {
            return self.bind(*mask, actions);
        }
        let holders: Vec<_> = parts.iter().enumerate().filter(|(_, part)| holds_mask(part.space)).collect();
        let action_parts = actions.parts(count_logits);
        for &(index, &holder) in &holders {
            // Several agents in one environment each have a mask for the actions of the same name or place.
            let own = match holder.key {
                Some(_) => action_parts.iter().find(|part| part.key == holder.key),
                None => action_parts.get(index).filter(|part| part.key.is_none() && holders.len() > 1),
            };
            match own {
                Some(&own) => self.search(holder, own)?,
                None if holders.len() == 1 => self.search(holder, actions)?,
                None => return Err("there are several, and the actions have no part for each".into()),
            }
        }
        Ok(())
    }

    fn bind(&mut self, mask: Part, actions: Part) -> Result<(), String> {
        let count = count_logits(actions.space);
        let (masks, mut parts) = (mask.parts(Space::width), actions.parts(count_logits));
        match (mask.space, actions.space) {
            _ if count == 0 => Ok(()),
            (Space::Dict(_), Space::Dict(_)) => masks.iter().try_for_each(|&mask| {
                let own = parts.iter().find(|part| part.key == mask.key);
                self.bind(mask, *own.ok_or_else(|| format!("they have no key '{}'", mask.key.unwrap_or("")))?)
            }),
            (Space::Dict(_), _) => Err("it is a Dict, and they are not".into()),
            (Space::Tuple(_), Space::Tuple(_) | Space::Dict(_)) => {
                if masks.len() != parts.len() {
                    parts.retain(|part| count_logits(part.space) > 0);
                }
                if masks.len() != parts.len() {
                    return Err(format!("it has {} parts for {} discrete ones", masks.len(), parts.len()));
                }
                masks.iter().zip(parts).try_for_each(|(&mask, part)| self.bind(mask, part))
            }
            (Space::Tuple(_), leaf) => {
                let elements = leaf.elements();
                if masks.len() != elements.len() {
                    return Err(format!("it has {} parts for {} elements", masks.len(), elements.len()));
                }
                let mut start = actions.start;
                masks.iter().zip(elements).try_for_each(|(&mask, element)| {
                    let logits = start..start + element.choices().unwrap_or(0);
                    start = logits.end;
                    self.bind_array(mask, logits)
                })
            }
            _ => self.bind_array(mask, actions.start..actions.start + count),
        }
    }

    fn bind_array(&mut self, mask: Part, logits: Range<usize>) -> Result<(), String> {
        let (shape, width) = (mask.space.shape(), mask.space.width());
        // Any axes in front count frames, and the last frame is the newest.
        if !(0..shape.len()).any(|axis| shape[axis..].iter().product::<usize>() == logits.len()) || width == 0
        {
            return Err(format!("it is {} for {} discrete actions", mask.space, logits.len()));
        }
        let end = mask.start + width;
        self.arrays.push(MaskArray {
            columns: end - logits.len()..end,
            logits,
            may_be_additive: matches!(mask.space, Space::Box { low, .. } if low.iter().any(|&low| low < 0.0)),
        });
        Ok(())
    }
}

impl<'a> Part<'a> {
    /// The parts directly inside, each of which takes up its `size`.
    fn parts(self, size: fn(&Space) -> usize) -> Vec<Part<'a>> {
        let mut end = self.start;
        let part = |(index, space): (usize, &'a Space)| {
            let key = if let Space::Dict(parts) = self.space { Some(parts[index].0.as_str()) } else { None };
            let start = end;
            end += size(space);
            Part { key, space, start }
        };
        self.space.parts().into_iter().enumerate().map(part).collect()
    }
}

fn count_logits(actions: &Space) -> usize {
    actions.elements().iter().filter_map(|element| element.choices()).sum()
}

fn holds_mask(space: &Space) -> bool {
    matches!(space, Space::Dict(parts) if parts.iter().any(|(key, _)| ObservedMask::KEYS.contains(&&**key)))
        || space.parts().into_iter().any(holds_mask)
}
