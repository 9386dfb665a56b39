//! The interface between a guard and the client that pulls policies and bundles from OCI registries.
//!
//! `varco-registry` has the client. Pass it to
//! [`GuardBuilder::registry`](crate::GuardBuilder::registry).

pub use varco_runtime::{
    BUNDLE_CONFIG_FILE, Bundle, BundleInfo, BundleInput, NodeSettings, PolicyArtifact,
    PolicyRegistry, REFERENCE_PREFIX, list_bundle_inputs, list_policy_interfaces,
    normalize_bundle_path,
};
