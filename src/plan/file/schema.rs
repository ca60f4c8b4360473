//! The shapes of a plan file's tables, for its JSON Schema.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::plan::keys::keys;
use crate::workload::app::service::Service;
use crate::workload::rule::Rule;

pub fn schema() -> Schema {
    schemars::schema_for!(Whole)
}

/// A spectax plan: workloads × configurations. Flags on the command line override its keys.
#[derive(JsonSchema)]
#[schemars(title = "spectax plan", deny_unknown_fields)]
#[allow(dead_code, reason = "only its schema is used")]
struct Whole {
    #[serde(flatten)]
    options: crate::plan::PlanOptions,
    #[serde(flatten)]
    rest: super::File,
}

/// A workload that is a command of your own.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Command {
    pub command: Words,
    #[serde(default)]
    pub metric: Vec<Rule>,
    /// The tool whose output the command prints, or `none`. The default is the tool that the
    /// command starts.
    pub parse: Option<String>,
    /// A script that runs, untimed, before every run.
    pub prepare: Option<String>,
    /// The number of untimed runs under each configuration. The default is 1.
    pub warmup: Option<u32>,
    /// A file to give the command on standard input.
    pub input: Option<String>,
    /// Exit statuses other than 0 that count as success.
    #[serde(default)]
    pub accept_exit: Vec<u8>,
    /// Interleave the configurations in 20 ms slices. This gives narrower confidence intervals for
    /// a long, CPU-bound command whose runs share no files.
    #[serde(default)]
    pub interleave: bool,
    /// Lists of values to scan, each of which takes the place of `{NAME}`.
    #[serde(default)]
    #[schemars(with = "Map<String, Value>")]
    pub parameters: toml::Table,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "`command` must be text or a list of texts")]
pub enum Words {
    Line(String),
    List(Vec<String>),
}

/// Declares a type that exists only to put `$schema` into the plan's schema.
macro_rules! shape {
    ($name:ident, $schema:expr) => {
        pub enum $name {}

        impl JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                $schema(generator)
            }
        }
    };
}

shape!(Config, |_| config());
shape!(Workload, workload);

fn config() -> Schema {
    let properties: Map<String, Value> =
        keys().map(|(key, help)| (key.to_owned(), json!({"description": help}))).collect();
    named(json_schema!({"type": "object", "properties": properties, "additionalProperties": false}))
}

fn workload(generator: &mut SchemaGenerator) -> Schema {
    let params = crate::workload::all().flat_map(|entry| entry.params);
    let value = json!({"type": ["string", "number", "boolean", "array"]});
    let properties: Map<String, Value> =
        params.map(|param| (param.name.to_owned(), value.clone())).collect();
    let builtin = json_schema!({
        "description": "A built-in workload or suite with its parameters. A list sweeps one.",
        "type": "object",
        "properties": properties,
        "additionalProperties": false,
    });
    let kinds = [builtin, Command::json_schema(generator), Service::json_schema(generator)];
    json_schema!({"anyOf": kinds.map(named)})
}

fn named(mut schema: Schema) -> Schema {
    let object = schema.ensure_object();
    if let Some(Value::Object(properties)) = object.get_mut("properties") {
        properties.insert("name".into(), json!({"type": "string"}));
    }
    if let Value::Array(required) = object.entry("required").or_insert(json!([])) {
        required.push("name".into());
    }
    schema
}
