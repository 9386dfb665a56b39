//! Notifies subscribers when the files of a configuration change.

mod symlinks;
mod watcher;

pub use watcher::{FileWatcher, Subscription, WriteState};
