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
    // Python's spellings too, since "False" as text would count as true there.
    let value = match value {
        "True" => true.into(),
        "False" => false.into(),
        "None" => Value::Null,
        _ => serde_json::from_str(value).unwrap_or_else(|_| value.into()),
    };
    Ok([(key.into(), value)].into_iter().collect())
}
