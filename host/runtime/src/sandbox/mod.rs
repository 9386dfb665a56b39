//! Runs untrusted policies: a snapshot at load time, and a fresh, bounded instance for each check.

mod bindings;
mod code_cache;
mod compilers;
mod component;
mod configure;
mod cpu_limiter;
mod decode_cache;
mod describe;
mod engine;
mod error;
mod executable;
mod host_calls;
mod inference_calls;
mod instance_state;
mod linked_engine;
mod manifest;
mod prepare;
mod program;
mod sandboxed_policy;
mod snapshot;
mod tier;
mod verdict_cache;
mod wasi;
mod weak_cache;

pub(crate) use component::{PolicyFile, list_imports_and_exports};
pub(crate) use decode_cache::DecodeCache;
pub use describe::Description;
pub use engine::{Engine, EngineOptions};
pub(crate) use error::InvalidSettings;
pub(crate) use sandboxed_policy::{CacheMode, SandboxedPolicy};
