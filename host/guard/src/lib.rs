//! Guardrails for LLM agents: policies in sandboxed WebAssembly, chained across four layers and
//! reloaded when their files change.
//!
//! ```no_run
//! use varco::{Caller, Guard, Ruling};
//!
//! # async fn call_model(text: &str) -> String { text.into() }
//! # async fn answer_message(message: String) -> anyhow::Result<String> {
//! let guard = Guard::from_file("varco.toml").await?;
//!
//! let mut interaction = guard.begin(Caller::user("u-1"));
//! let question = match interaction.input(message).await.ruling {
//!     Ruling::Pass(edited) => edited,
//!     Ruling::Stop { message, .. } => return Ok(message),
//! };
//! let reply = call_model(&question).await;
//! match interaction.output(reply).await.ruling {
//!     Ruling::Pass(text) | Ruling::Stop { message: text, .. } => Ok(text),
//! }
//! # }
//! ```
//!
//! The crate requires a Tokio runtime with timers enabled. The `stock` feature embeds the stock
//! policies.
//!
//! | Type | Use |
//! | --- | --- |
//! | [`Guard`], [`GuardBuilder`] | Load a configuration, and reload it when it changes |
//! | [`Interaction`] | Evaluate the events of one request. Each returns a [`Decision`] |
//! | [`ReplyStream`] | Evaluate a streamed reply |
//! | [`tools::ToolCatalog`] | Check and pin the tool definitions of an MCP server |
//! | [`Wallet`] | Charge model calls to budgets |
//! | [`Control`] | Operate [`approvals`], [`tickets`], the [`audit`] log and [`budget`] reports |
//! | [`ConfigExtension`] | Add tables to `varco.toml` |

pub mod approvals;
pub mod audit;
mod batch_journal;
mod batch_writer;
pub mod budget;
mod builder;
mod case_gate;
mod cases;
mod config;
mod control;
mod decision;
mod dispatcher;
mod extension;
pub mod fleet;
pub mod gateway;
mod guard;
mod handover;
mod ids;
pub mod inference;
mod interaction;
#[doc(hidden)]
pub mod internal;
mod json;
mod json_api;
mod loaded_config;
mod loader;
mod maintenance;
mod messages;
pub mod notices;
mod outbox;
mod recovery;
pub mod registry;
mod retry;
mod schema;
mod secret;
mod services;
pub mod statistics;
mod stock;
pub mod store;
pub mod tickets;
mod tool_pins;
pub mod tools;
mod types;
mod url_template;
mod word_search;

pub use budget::wallet::Wallet;
pub use builder::GuardBuilder;
pub use config::{Purpose, StoreConfig};
pub use control::{Control, ErasureCounts};
pub use decision::{Content, Decision, Ruling};
pub use extension::ConfigExtension;
pub use guard::{Guard, Snapshot};
pub use interaction::{
    Handling, HandoverResult, Interaction, Observation, Observer, ReplyStream, ResumeResult,
};
pub use loaded_config::CaseSummary;
pub use varco_contract::{
    Caller, Decider, Edit, Event, Finding, Json, Labels, Layer, Message, Outcome, Question, Span,
    Text, TextKind, Tool, Verdict,
};
pub use varco_runtime::{
    BilledUsage, Classifier, ClassifierError, ConfigDocument, Description, Engine, EngineOptions,
    ExecutionStatus, Explanation, FactConfig, FactSource, Failure, FailureKind, Hold, LoadError,
    Mode, ModelConfig, PolicyError, PolicyInfo, PolicyResult, PolicySet, Provider, Report,
    ReportedEdit, ReportedFinding, Source, SpeculativeStartCallback, Status, StatusReceiver,
    TimeSpan, Usage,
};
