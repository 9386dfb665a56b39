//! One file watcher for all policy sets of an engine. It watches directories, because a watch on a
//! file ends when the file is replaced or deleted.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use notify::event::{AccessKind, ModifyKind};
use notify::{EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::symlinks::resolve_watch_paths;

const REPEATED_EVENT_DELAY: std::time::Duration = std::time::Duration::from_millis(3);

type Listeners = Mutex<Vec<Weak<Listener>>>;

pub struct FileWatcher {
    listeners: Arc<Listeners>,
    /// The event thread must never take this lock, because adding a watch waits for that thread.
    directories: Mutex<DirectoryWatches>,
}

struct DirectoryWatches {
    watcher: Option<RecommendedWatcher>,
    reference_counts: HashMap<PathBuf, usize>,
}

#[derive(Default)]
struct Listener {
    state: Mutex<WatchState>,
    changed: Notify,
}

#[derive(Default)]
struct WatchState {
    paths: HashSet<PathBuf>,
    directories: HashSet<PathBuf>,
    /// The files that were modified and not yet closed.
    open_files: HashSet<PathBuf>,
    /// Whether the last event completed a change, as a close or a rename does.
    is_change_complete: bool,
}

impl FileWatcher {
    pub fn new() -> Self {
        let listeners = Arc::<Listeners>::default();
        let thread_listeners = listeners.clone();
        let mut previous_event = None;
        let dispatch_event = move |event: notify::Result<notify::Event>| {
            let Ok(event) = event else { return };
            for listener in thread_listeners.lock().iter().filter_map(Weak::upgrade) {
                listener.handle_event(&event);
            }
            // A database in the directory writes thousands of times a second. The kernel coalesces
            // identical unread events, so this delay throttles repeats and never delays a backlog.
            if previous_event.as_ref() == Some(&event) {
                std::thread::sleep(REPEATED_EVENT_DELAY);
            }
            previous_event = Some(event);
        };
        let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
        let config = notify::Config::default().with_event_kinds(kinds);
        let watcher = RecommendedWatcher::new(dispatch_event, config);
        if let Err(error) = &watcher {
            tracing::warn!("cannot watch files, so they are polled: {error}");
        }
        let directories =
            DirectoryWatches { watcher: watcher.ok(), reference_counts: HashMap::new() };
        Self { listeners, directories: Mutex::new(directories) }
    }

    pub fn subscribe(self: &Arc<Self>) -> Subscription {
        let listener = Arc::default();
        let mut listeners = self.listeners.lock();
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(Arc::downgrade(&listener));
        Subscription { file_watcher: self.clone(), listener }
    }
}

impl Listener {
    fn handle_event(&self, event: &notify::Event) {
        let mut state = self.state.lock();
        if event.need_rescan() {
            self.changed.notify_one();
        }
        for path in &event.paths {
            if !state.paths.contains(path) && !state.directories.contains(path) {
                continue;
            }
            match event.kind {
                // Only Linux sends the close event that removes the path again.
                EventKind::Modify(ModifyKind::Data(_)) if cfg!(target_os = "linux") => {
                    state.open_files.insert(path.clone());
                }
                EventKind::Access(AccessKind::Close(_))
                | EventKind::Remove(_)
                | EventKind::Modify(ModifyKind::Name(_)) => {
                    state.open_files.remove(path);
                    state.is_change_complete = true;
                }
                EventKind::Create(_) => state.is_change_complete = false,
                _ => {}
            }
            self.changed.notify_one();
        }
    }
}

/// Whether a process is still writing to the watched files.
pub enum WriteState {
    InProgress,
    Complete,
    /// The change preceded the watch, or the file system sends no events.
    Unknown,
}

/// The watches of one policy set. Dropping it removes them.
pub struct Subscription {
    file_watcher: Arc<FileWatcher>,
    listener: Arc<Listener>,
}

impl Subscription {
    /// Replaces the watched files with `files`. Blocks the thread.
    pub fn set_files<'a>(&self, files: impl Iterator<Item = &'a Path>) {
        let paths: HashSet<_> = files.flat_map(resolve_watch_paths).collect();
        let directories: HashSet<_> =
            paths.iter().filter_map(|entry| entry.parent()).map(Path::to_owned).collect();
        let previous_directories = {
            let mut state = self.listener.state.lock();
            state.open_files.retain(|path| paths.contains(path));
            state.paths = paths;
            std::mem::replace(&mut state.directories, directories.clone())
        };
        let DirectoryWatches { watcher: Some(watcher), reference_counts } =
            &mut *self.file_watcher.directories.lock()
        else {
            return;
        };
        for directory in directories {
            // The directory may have been replaced, so the watch is renewed. Polling covers an
            // error.
            let _ = watcher.watch(&directory, RecursiveMode::NonRecursive);
            *reference_counts.entry(directory).or_default() += 1;
        }
        for directory in previous_directories {
            if let Some(count) = reference_counts.remove(&directory).filter(|&count| count > 1) {
                reference_counts.insert(directory, count - 1);
            } else {
                let _ = watcher.unwatch(&directory);
            }
        }
    }

    pub async fn wait_for_event(&self) {
        self.listener.changed.notified().await;
    }

    pub fn get_write_state(&self) -> WriteState {
        let state = self.listener.state.lock();
        if !state.open_files.is_empty() {
            WriteState::InProgress
        } else if state.is_change_complete {
            WriteState::Complete
        } else {
            WriteState::Unknown
        }
    }

    pub fn reset_write_state(&self) {
        let mut state = self.listener.state.lock();
        state.open_files.clear();
        state.is_change_complete = false;
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.set_files(std::iter::empty());
    }
}
