//! Files that mark the results in a Claude Code history that have not passed.
//!
//! Claude Code keeps a result that its hook could not replace, such as a failed command's output.
//! While a history has a marker, each event that would send it to the model is denied. Markers are
//! stored beside the transcript, so that they work without a configuration, a store or a server.

use std::fs::DirEntry;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use varco::internal::store::derive_key;
use varco_hooks::{CodingAgent, Denial, HookEvent, HookInput};

/// The prompt with which the user states that the results were removed from the history.
pub const CLEAR_PROMPT: &str = "varco resume";
const DIRECTORY_NAME: &str = "varco-markers";
/// A tool can finish while the response that called it is still streaming.
const MAX_RESPONSE_DURATION: Duration = Duration::from_secs(600);
/// Distinguishes the marker of a fork, which may not have a denied result.
const FORK_SUFFIX: &str = ".fork";

/// The markers of one history.
pub struct ResultMarkers {
    /// The directory beside the transcript, and a fallback. Empty if the agent needs no markers.
    directories: Vec<PathBuf>,
    file_prefix: String,
    has_new_result: bool,
}

impl ResultMarkers {
    pub fn new(input: &HookInput) -> Self {
        let mut directories = Vec::new();
        if input.agent() == CodingAgent::Claude
            && let Some(path) = input.transcript_path()
            && Path::new(path).is_absolute()
        {
            let digest = hex::encode(derive_key((path, input.history_id())));
            directories.push(Path::new(path).with_file_name(DIRECTORY_NAME));
            directories.push(std::env::temp_dir().join(format!("{DIRECTORY_NAME}-{digest}")));
        }
        Self {
            directories,
            file_prefix: hex::encode(derive_key(input.history_id())),
            has_new_result: matches!(input.event(), HookEvent::Result | HookEvent::Error),
        }
    }

    /// Creates a marker if the event has a result and the agent needs one, and returns its path.
    pub fn create_marker(&self) -> io::Result<Option<PathBuf>> {
        let mut result = Ok(None);
        for directory in self.directories.iter().filter(|_| self.has_new_result) {
            result = self.create_file(directory, "").map(Some);
            if result.is_ok() {
                break;
            }
        }
        result
    }

    /// Marks a new fork if it may be a copy of a marked history. The original is not known yet, but a
    /// marked history gets no further response, so a marker older than the fork's last one is not its.
    pub fn inherit_markers(&self, last_response_age: Option<Duration>) -> io::Result<()> {
        let max_age =
            last_response_age.unwrap_or(Duration::MAX).saturating_add(MAX_RESPONSE_DURATION);
        let is_recent = |entry: DirEntry| {
            let time = entry.metadata().and_then(|metadata| metadata.modified());
            time.ok().and_then(|time| time.elapsed().ok()).is_none_or(|age| age <= max_age)
        };
        if let Some(directory) = self.directories.first()
            && self.list_entries().any(is_recent)
        {
            self.create_file(directory, FORK_SUFFIX)?;
        }
        Ok(())
    }

    fn create_file(&self, directory: &Path, suffix: &str) -> io::Result<PathBuf> {
        std::fs::create_dir_all(directory)?;
        let file = tempfile::Builder::new()
            .prefix(&self.file_prefix)
            .suffix(suffix)
            .tempfile_in(directory)?;
        Ok(file.into_temp_path().keep()?)
    }

    /// Returns the denial for sending the history to the model, if it has a marker.
    pub fn find_denial(&self) -> Option<Denial> {
        let (subject, advice) =
            if self.list_markers().next()?.to_string_lossy().ends_with(FORK_SUFFIX) {
                (
                    "This may be a fork of a conversation that",
                    " If Varco did not stop the original, just send that.",
                )
            } else {
                ("This conversation", "")
            };
        Some(Denial::new(format!(
            "{subject} has a tool result that did not pass Varco's checks, and Claude Code \
             does not let a hook remove it. Run /clear; or /rewind to before that call, and then \
             send \"{CLEAR_PROMPT}\".{advice}"
        )))
    }

    pub fn remove_markers(&self) -> io::Result<()> {
        self.list_markers().try_for_each(std::fs::remove_file)
    }

    /// Iterates over the markers of all histories that share these directories.
    fn list_entries(&self) -> impl Iterator<Item = DirEntry> {
        self.directories.iter().flat_map(std::fs::read_dir).flatten().flatten()
    }

    fn list_markers(&self) -> impl Iterator<Item = PathBuf> {
        self.list_entries()
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(&self.file_prefix))
            .map(|entry| entry.path())
    }
}
