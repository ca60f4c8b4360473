//! Reads a plan file's values with the parsers of the flags that they stand for.

use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Value;

use super::{Copies, On};
use crate::base::error::usage;
use crate::base::units::{parse_duration, parse_precision, parse_size};

/// The schema of a value that may be written as text or as a number.
#[derive(JsonSchema)]
#[schemars(untagged, inline, description = "")]
#[allow(dead_code, reason = "only its schema is used")]
pub enum Scalar {
    Text(String),
    Number(f64),
}

/// A TOML value as the text that a flag would take.
pub fn scalar(value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Float(number) => Ok(number.to_string()),
        Value::Boolean(flag) => Ok(if *flag { "on" } else { "off" }.to_owned()),
        other => Err(usage(format!("expected text or a number here, not a {}", other.type_str()))),
    }
}

pub fn parse_blocks(text: &str) -> Result<u32> {
    let blocks = text.trim().parse().ok().filter(|blocks| *blocks > 0);
    blocks.ok_or_else(|| usage(format!("`{text}` is not a number of blocks: give 1 or more")))
}

/// Declares functions for serde's `deserialize_with`, each of which reads a value with a parser.
macro_rules! readers {
    ($($name:ident: $type:ty = $parse:path;)*) => {$(
        pub fn $name<'de, D: Deserializer<'de>>(input: D) -> Result<Option<$type>, D::Error> {
            let parsed = scalar(&Value::deserialize(input)?).and_then(|text| $parse(&text));
            parsed.map(Some).map_err(Error::custom)
        }
    )*};
}

readers! {
    on: On = On::parse;
    duration: Duration = parse_duration;
    blocks: u32 = parse_blocks;
    precision: f64 = parse_precision;
    copies: Copies = Copies::parse;
    size: u64 = parse_size;
}
