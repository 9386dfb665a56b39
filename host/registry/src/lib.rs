//! Policies and signed bundles in OCI registries.
//!
//! ```no_run
//! use varco::{Guard, Source};
//! use varco_registry::{BundleFollower, PolicyCache};
//!
//! # async fn load_guards() -> anyhow::Result<()> {
//! // Enables `use = "oci://…"`.
//! let builder = Guard::builder().registry(PolicyCache::default());
//!
//! // Adds the policies of a bundle, and follows its tag.
//! let reference = "oci://registry.example/shop/guard:prod".parse()?;
//! let source = Source::file("varco.toml");
//! let (guard, follower) = BundleFollower::load_guard(&builder, source, reference).await?;
//! tokio::spawn(follower.follow_tag(guard.clone()));
//! # Ok(())
//! # }
//! ```
//!
//! The crate requires a Tokio runtime with I/O and timers enabled.

mod artifact;
mod bundle;
mod credentials;
mod directory;
mod policy;
mod policy_cache;
mod reference;
mod repository;

pub use bundle::{
    BundleFiles, BundleFollower, BundlePublisher, Publication, collect_bundle_files, pull_bundle,
};
pub use policy::{pull_policy, push_policy};
pub use policy_cache::PolicyCache;
pub use reference::Reference;
