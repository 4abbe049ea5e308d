//! Arguments that several commands share.

use clap::Args;
use serde_json::Value;
use surefoot::settings::{Overrides, parse_count};
use surefoot::{EnvName, Result};

pub fn count(text: &str) -> Result<u64, &'static str> {
    parse_count(text).ok_or("write a whole number, such as 1000000, 1_000_000, 1e6 or 1M")
}

#[derive(Args)]
pub struct EnvKwargs {
    /// The environment's own options, as KEY=VALUE (repeat the flag for more) or one JSON object
    #[arg(long, value_name = "KEY=VALUE", value_parser = keywords)]
    env_kwargs: Vec<Overrides>,
}

impl EnvKwargs {
    /// `env` with these options on top of its own.
    pub fn extend(self, mut env: EnvName) -> EnvName {
        env.kwargs.extend(self.env_kwargs.into_iter().flatten());
        env
    }
}

fn keywords(text: &str) -> Result<Overrides, String> {
    if text.trim_start().starts_with('{') {
        return serde_json::from_str(text).map_err(|error| error.to_string());
    }
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE")?;
    Ok([(key.trim().into(), keyword_value(value)?)].into_iter().collect())
}

/// What is no JSON is text. An environment may take any text as true, so what was meant otherwise is not passed on.
fn keyword_value(text: &str) -> Result<Value, &'static str> {
    let fraction = text.trim().parse::<f64>().ok().filter(|number| number.is_finite() && text.contains('.'));
    let is_keyword = |part: &str| {
        part.split_once('=')
            .is_some_and(|(key, _)| key.trim().chars().all(|c| c.is_alphanumeric() || c == '_'))
    };
    Ok(match text.trim() {
        _ if let Ok(value) = serde_json::from_str(text) => value,
        _ if let Some(number) = fraction => number.into(),
        "True" | "TRUE" => true.into(),
        "False" | "FALSE" => false.into(),
        "None" => Value::Null,
        word if word.starts_with(['[', '{', '(']) => {
            return Err(
                r#"write a list or a table as JSON, such as [1, true, "a"], and text like this in double quotes"#,
            );
        }
        word if word.split(',').skip(1).any(is_keyword) => {
            return Err("repeat the flag for each KEY=VALUE, and write text like this in double quotes");
        }
        _ => text.into(),
    })
}
