//! The protocol between spectax processes, which is the same for probe workers, guests and hosts.
//!
//! A [`Server`] sends its version, and then one reply to each call. [`service!`] declares the calls
//! as the methods of a trait, so the compiler checks the types of arguments and replies.

mod client;
mod fault;
mod server;
mod wire;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use client::Client;
pub use fault::Fault;
pub use server::Server;
pub use wire::{Disconnected, TimedOut};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize, Deserialize)]
pub struct Call {
    pub method: String,
    pub args: Value,
}

/// Carries calls to a server. A type that implements this gets the methods of every service.
pub trait Transport {
    fn call<Reply: DeserializeOwned>(&mut self, call: Call) -> Result<Reply>;
}

/// Handles the calls that a [`Server`] receives.
pub trait Service {
    fn dispatch(&mut self, call: Call) -> Result<Value>;
}

/// Declares a trait whose methods can be called in another process. It implements the trait for
/// every [`Transport`], and [`Service`] for the trait's objects.
macro_rules! service {
    (
        $(#[$doc:meta])*
        pub trait $name:ident {$(
            $(#[$method_doc:meta])*
            fn $method:ident(&mut self $(, $arg:ident: $type:ty)*) -> Result<$reply:ty>;
        )*}
    ) => {
        $(#[$doc])*
        pub trait $name {$(
            $(#[$method_doc])*
            fn $method(&mut self $(, $arg: $type)*) -> anyhow::Result<$reply>;
        )*}

        impl<T: $crate::rpc::Transport> $name for T {$(
            fn $method(&mut self $(, $arg: $type)*) -> anyhow::Result<$reply> {
                let args = serde_json::to_value(($($arg,)*))?;
                self.call($crate::rpc::Call { method: stringify!($method).into(), args })
            }
        )*}

        impl $crate::rpc::Service for dyn $name + '_ {
            fn dispatch(&mut self, call: $crate::rpc::Call) -> anyhow::Result<serde_json::Value> {
                match call.method.as_str() {
                    $(stringify!($method) => {
                        let ($($arg,)*) = serde_json::from_value(call.args)?;
                        Ok(serde_json::to_value(self.$method($($arg),*)?)?)
                    })*
                    other => anyhow::bail!("{} has no method `{other}`", stringify!($name)),
                }
            }
        }
    };
}
pub(crate) use service;
