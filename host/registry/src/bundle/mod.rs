//! Bundles: signed policy sets, which a fleet follows by tag.

mod files;
mod follower;
mod format;
mod publisher;
mod storage;

pub use files::{BundleFiles, collect_bundle_files};
pub use follower::{BundleFollower, pull_bundle};
pub use publisher::{BundlePublisher, Publication};
