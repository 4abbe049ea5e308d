//! Reading and writing the value of one setting.

use std::path::PathBuf;

use serde_json::Value;
use surefoot_nn::Filter;

use crate::choices::Choice;

/// Values by name, as they come from flags, a file or Python.
pub type Overrides = serde_json::Map<String, Value>;

/// A type that a setting can have.
pub(crate) trait SettingValue: Sized {
    /// What to write, for an error message.
    fn expected() -> String;

    fn read(value: &Value) -> Option<Self>;

    fn write(&self) -> Value;

    /// The value that command-line `text` stands for. Text that makes no sense stays text, for `read` to refuse.
    fn parse(text: &str) -> Value {
        text.into()
    }

    /// Whether `value` has the right type, even if it cannot be read.
    fn has_type(value: &Value) -> bool;
}

/// Reads a count such as `1000000`, `1_000_000`, `1e6`, `1M` or `2.5k`.
pub fn parse_count(text: &str) -> Option<u64> {
    let text = text.trim().replace('_', "");
    let scaled =
        |(suffixes, power): ([char; 2], &str)| Some(format!("{}{power}", text.strip_suffix(suffixes)?));
    let suffixed = [(['k', 'K'], "e3"), (['M', 'm'], "e6"), (['B', 'G'], "e9")].into_iter().find_map(scaled);
    text.parse().ok().or_else(|| whole(suffixed.as_ref().unwrap_or(&text).parse().ok()?))
}

fn whole(number: f64) -> Option<u64> {
    (number.fract() == 0.0 && (0.0..=i64::MAX as f64).contains(&number)).then_some(number as u64)
}

macro_rules! counts {
    ($($count:ty),+) => {$(
        impl SettingValue for $count {
            fn expected() -> String {
                "a whole number".into()
            }

            fn read(value: &Value) -> Option<Self> {
                value.as_u64().or_else(|| whole(value.as_f64()?))?.try_into().ok()
            }

            fn write(&self) -> Value {
                (*self).into()
            }

            fn parse(text: &str) -> Value {
                parse_count(text).map_or_else(|| f64::parse(text), Value::from)
            }

            fn has_type(value: &Value) -> bool {
                value.is_number()
            }
        }
    )+};
}
counts!(u64, usize);

impl SettingValue for f64 {
    fn expected() -> String {
        "a number".into()
    }

    fn read(value: &Value) -> Option<Self> {
        value.as_f64()
    }

    fn write(&self) -> Value {
        if self.is_finite() { (*self).into() } else { self.to_string().into() }
    }

    fn parse(text: &str) -> Value {
        text.parse::<f64>().map_or_else(|_| text.into(), |number| number.write())
    }

    fn has_type(value: &Value) -> bool {
        // JSON has no infinity or NaN, so they arrive as text.
        value.is_number()
            || value.as_str().and_then(|text| text.parse::<f64>().ok()).is_some_and(|x| !x.is_finite())
    }
}

impl SettingValue for bool {
    fn expected() -> String {
        "true or false".into()
    }

    fn read(value: &Value) -> Option<Self> {
        value.as_bool()
    }

    fn write(&self) -> Value {
        (*self).into()
    }

    fn parse(text: &str) -> Value {
        text.to_lowercase().parse::<bool>().map_or_else(|_| text.into(), Value::from)
    }

    fn has_type(value: &Value) -> bool {
        value.is_boolean()
    }
}

macro_rules! texts {
    ($($text:ty: $expected:literal, $write:expr;)+) => {$(
        impl SettingValue for $text {
            fn expected() -> String {
                $expected.into()
            }

            fn read(value: &Value) -> Option<Self> {
                value.as_str().filter(|text| !text.is_empty()).map(Self::from)
            }

            fn write(&self) -> Value {
                $write(self).into()
            }

            fn has_type(value: &Value) -> bool {
                value.is_string()
            }
        }
    )+};
}
texts! {
    String: "a name", String::clone;
    PathBuf: "a path", |path: &PathBuf| path.display().to_string();
}

impl<T: Choice> SettingValue for T {
    fn expected() -> String {
        format!("one of {}", T::names().join(", "))
    }

    fn read(value: &Value) -> Option<Self> {
        T::from_name(if value.is_null() { "none" } else { value.as_str()? })
    }

    fn write(&self) -> Value {
        self.name().into()
    }

    fn has_type(value: &Value) -> bool {
        value.is_string()
    }
}

impl SettingValue for Filter {
    fn expected() -> String {
        "CHANNELSxKERNELxSTRIDE, such as 32x8x4".into()
    }

    fn read(value: &Value) -> Option<Self> {
        let sizes: Vec<usize> = match value.as_str() {
            Some(text) => text.split('x').map(|size| size.parse().ok()).collect::<Option<_>>()?,
            None => Vec::read(value)?,
        };
        let [channels, kernel, stride] = sizes.try_into().ok()?;
        [channels, kernel, stride].iter().all(|size| (1..=4096).contains(size)).then_some(Self {
            channels,
            kernel,
            stride,
        })
    }

    fn write(&self) -> Value {
        format!("{}x{}x{}", self.channels, self.kernel, self.stride).into()
    }

    fn has_type(value: &Value) -> bool {
        value.is_string() || value.is_array()
    }
}

/// Whether `value` is null or `"none"`, which stands for null in TOML.
pub fn is_none(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|text| text.eq_ignore_ascii_case("none"))
}

impl<T: SettingValue> SettingValue for Option<T> {
    fn expected() -> String {
        format!("none or {}", T::expected())
    }

    fn read(value: &Value) -> Option<Self> {
        if is_none(value) { Some(None) } else { T::read(value).map(Some) }
    }

    fn write(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::write)
    }

    fn parse(text: &str) -> Value {
        T::parse(text)
    }

    fn has_type(value: &Value) -> bool {
        T::has_type(value)
    }
}

impl<T: SettingValue> SettingValue for Vec<T> {
    fn expected() -> String {
        format!("a list, each item {}", T::expected())
    }

    fn read(value: &Value) -> Option<Self> {
        value.as_array()?.iter().map(T::read).collect()
    }

    fn write(&self) -> Value {
        self.iter().map(T::write).collect()
    }

    fn parse(text: &str) -> Value {
        let items = text.trim_matches(['[', ']']).split([',', ' ']).filter(|item| !item.is_empty());
        items.map(T::parse).collect()
    }

    fn has_type(value: &Value) -> bool {
        value.as_array().is_some_and(|items| items.iter().all(T::has_type))
    }
}
