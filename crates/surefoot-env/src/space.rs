//! The sets that observations and actions come from, and their flat form.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The number type that Python sees, named as in NumPy. In Rust every value is an `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Dtype {
    Float16,
    Float32,
    Float64,
    Int8,
    Int16,
    Int32,
    Int64,
    Uint8,
    Uint16,
    Uint32,
    Uint64,
    Bool,
}

/// A space, as in Gymnasium.
///
/// A value is held flat, as one `f32` per [`Element`], in row-major order and with the parts of a tuple or
/// dictionary one after another. A discrete value is held as its index from zero, without `start`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Space {
    /// An array of numbers, each within its own bounds.
    Box {
        /// The array's shape.
        shape: Vec<usize>,
        /// The lower bounds, which may be infinite: one for each element, or one for all.
        #[serde(with = "bounds")]
        low: Vec<f64>,
        /// The upper bounds, likewise.
        #[serde(with = "bounds")]
        high: Vec<f64>,
        /// The array's type.
        dtype: Dtype,
    },
    /// One of `n` integers.
    Discrete {
        /// The number of values.
        n: usize,
        /// The first value.
        start: i64,
        /// The value's type.
        dtype: Dtype,
    },
    /// An array of independent discrete values.
    MultiDiscrete {
        /// The array's shape.
        shape: Vec<usize>,
        /// The number of values of each element.
        nvec: Vec<usize>,
        /// The first value of each element.
        start: Vec<i64>,
        /// The array's type.
        dtype: Dtype,
    },
    /// An array of zeros and ones.
    MultiBinary {
        /// The array's shape.
        shape: Vec<usize>,
    },
    /// Several spaces in order.
    Tuple(Vec<Space>),
    /// Several spaces by name.
    Dict(Vec<(String, Space)>),
}

/// One number of a flat value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Element {
    /// A quantity.
    Real {
        /// The least value.
        low: f32,
        /// The greatest value.
        high: f32,
        /// Whether only whole numbers are allowed.
        whole: bool,
    },
    /// An index below this count.
    Choice(usize),
}

impl Element {
    /// What makes `value` meaningless here, if anything. Lying beyond a quantity's bounds does not.
    #[inline]
    pub fn fault(self, value: f32) -> Option<String> {
        match self {
            _ if !value.is_finite() => Some(format!("is {value}, and must be finite")),
            Self::Choice(count) if value >= count as f32 || value != value as u32 as f32 => {
                Some(format!("has the index {value}, outside its space of {count} values"))
            }
            _ => None,
        }
    }

    /// The number of values, if it is a choice.
    pub fn choices(self) -> Option<usize> {
        if let Self::Choice(count) = self { Some(count) } else { None }
    }
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts = || self.parts().iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        match self {
            Self::Box { shape, low, high, .. } if self.width() <= 4 => {
                let [low, high] =
                    [low, high].map(|bounds| bounds.iter().map(|&bound| bound as f32).collect::<Vec<_>>());
                write!(f, "Box({low:?}, {high:?}, {shape:?})")
            }
            Self::Box { shape, .. } => write!(f, "Box({shape:?})"),
            Self::Discrete { n, .. } => write!(f, "Discrete({n})"),
            Self::MultiDiscrete { nvec, .. } => write!(f, "MultiDiscrete({nvec:?})"),
            Self::MultiBinary { shape } => write!(f, "MultiBinary({shape:?})"),
            Self::Tuple(_) => write!(f, "Tuple({})", parts()),
            Self::Dict(_) => write!(f, "Dict({})", parts()),
        }
    }
}

impl Space {
    /// The most elements in a space.
    pub const MAX_WIDTH: usize = 1 << 21;
    /// The most values of a choice: all that an `f32` counts exactly.
    pub const MAX_SIZE: usize = 1 << 24;
    /// The deepest nesting of tuples and dictionaries.
    pub const MAX_DEPTH: usize = 16;

    /// A vector of floats within the given bounds.
    pub fn vector(low: &[f32], high: &[f32]) -> Self {
        let widen = |bounds: &[f32]| bounds.iter().map(|&bound| bound.into()).collect();
        Self::Box { shape: vec![low.len()], low: widen(low), high: widen(high), dtype: Dtype::Float32 }
    }

    /// A vector of floats, each between minus and plus its limit.
    pub fn symmetric(limits: &[f32]) -> Self {
        Self::vector(&limits.iter().map(|limit| -limit).collect::<Vec<_>>(), limits)
    }

    /// An image of bytes, such as `[height, width, 3]`. An observation holds each as a float from 0 to 255.
    pub fn pixels(shape: &[usize]) -> Self {
        Self::Box { shape: shape.into(), low: vec![0.0], high: vec![255.0], dtype: Dtype::Uint8 }
    }

    /// The integers from zero to `n` − 1.
    pub fn discrete(n: usize) -> Self {
        Self::Discrete { n, start: 0, dtype: Dtype::Int64 }
    }

    /// The spaces directly inside a tuple or dictionary.
    pub fn parts(&self) -> Vec<&Space> {
        match self {
            Self::Tuple(parts) => parts.iter().collect(),
            Self::Dict(parts) => parts.iter().map(|(_, part)| part).collect(),
            _ => Vec::new(),
        }
    }

    /// The arrays and scalars in it, at any depth, in the order of a flat value.
    pub fn leaves(&self) -> Vec<&Space> {
        match self {
            Self::Tuple(_) | Self::Dict(_) => self.parts().into_iter().flat_map(Self::leaves).collect(),
            _ => vec![self],
        }
    }

    /// Each of the [`Space::leaves`], with its place in a flat value.
    pub fn leaf_spans(&self) -> Vec<(&Space, Range<usize>)> {
        let mut end = 0;
        let mut spans = Vec::new();
        for leaf in self.leaves() {
            spans.push((leaf, end..end + leaf.width()));
            end += leaf.width();
        }
        spans
    }

    /// The shape of an array, and otherwise nothing.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Box { shape, .. } | Self::MultiDiscrete { shape, .. } | Self::MultiBinary { shape } => {
                shape
            }
            _ => &[],
        }
    }

    /// The number of floats in a flat value.
    pub fn width(&self) -> usize {
        match self {
            Self::Discrete { .. } => 1,
            Self::Box { shape, .. } | Self::MultiDiscrete { shape, .. } | Self::MultiBinary { shape } => {
                shape.iter().fold(1, |product, &side| product.saturating_mul(side))
            }
            _ => self.parts().iter().fold(0, |sum, part| sum.saturating_add(part.width())),
        }
    }

    /// What each float of a flat value means.
    pub fn elements(&self) -> Vec<Element> {
        match self {
            Self::Box { low, high, dtype, .. } => {
                let whole = !matches!(dtype, Dtype::Float16 | Dtype::Float32 | Dtype::Float64);
                low.iter()
                    .cycle()
                    .zip(high.iter().cycle())
                    .take(self.width())
                    .map(|(&low, &high)| Element::Real { low: low as f32, high: high as f32, whole })
                    .collect()
            }
            Self::Discrete { n, .. } => vec![Element::Choice(*n)],
            Self::MultiDiscrete { nvec, .. } => nvec.iter().copied().map(Element::Choice).collect(),
            Self::MultiBinary { .. } => vec![Element::Choice(2); self.width()],
            _ => self.parts().into_iter().flat_map(Self::elements).collect(),
        }
    }

    /// Says what is wrong with the space, if anything.
    pub fn check(&self) -> Result<(), String> {
        self.check_shape(0)?;
        if !(1..=Self::MAX_WIDTH).contains(&self.width()) {
            return Err(format!("it has {} elements, and must have 1 to {}", self.width(), Self::MAX_WIDTH));
        }
        self.elements().into_iter().enumerate().try_for_each(|(index, element)| match element {
            Element::Real { low, high, .. }
                if low <= high && low < f32::INFINITY && high > f32::NEG_INFINITY =>
            {
                Ok(())
            }
            Element::Real { low, high, .. } => Err(format!("element {index} has the bounds [{low}, {high}]")),
            Element::Choice(1..=Self::MAX_SIZE) => Ok(()),
            Element::Choice(n) => {
                Err(format!("element {index} has {n} values, and must have 1 to {}", Self::MAX_SIZE))
            }
        })
    }

    fn check_shape(&self, depth: usize) -> Result<(), String> {
        let lengths = match self {
            _ if depth > Self::MAX_DEPTH => {
                return Err(format!("it nests more than {} deep", Self::MAX_DEPTH));
            }
            Self::Box { low, high, .. } => {
                [low, high].map(|all| if all.len() == 1 { self.width() } else { all.len() })
            }
            Self::MultiDiscrete { nvec, start, .. } => [nvec.len(), start.len()],
            _ => return self.parts().iter().try_for_each(|part| part.check_shape(depth + 1)),
        };
        if lengths != [self.width(); 2] {
            return Err(format!("it has {} elements but bounds for {lengths:?}", self.width()));
        }
        Ok(())
    }
}

/// JSON has no infinity, so bounds are written as text.
mod bounds {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bounds: &[f64], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(bounds.iter().map(|bound| format!("{bound:?}")))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<f64>, D::Error> {
        Vec::<String>::deserialize(deserializer)?
            .iter()
            .map(|text| text.parse().map_err(Error::custom))
            .collect()
    }
}
