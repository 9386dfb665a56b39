//! The origin of a configuration and of its policy files.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::bundle::Bundle;
use crate::limits::{MAX_CONFIG_BYTES, MAX_WASM_BYTES, MIB};

/// A configuration, on disk or in memory.
#[derive(Clone)]
pub struct Source {
    origin: Origin,
    supplied_files: HashMap<String, Arc<[u8]>>,
    pub(crate) bundle: Option<Arc<Bundle>>,
    pub(crate) is_watched: bool,
    /// If set, all other policies are removed from the chain.
    pub(crate) only_policy_index: Option<usize>,
    pub(crate) setting_overrides: Vec<SettingOverride>,
}

#[derive(Clone)]
enum Origin {
    File {
        /// The path as given, for error messages.
        display_path: PathBuf,
        /// Resolved once, since the working directory may change.
        absolute_path: PathBuf,
    },
    Memory(String),
}

#[derive(Clone)]
pub(crate) struct SettingOverride {
    pub policy_index: usize,
    /// A dotted path within the policy's `settings`.
    pub path: String,
    pub value: Value,
}

impl Source {
    /// The `varco.toml` at `path`. It is reloaded when it, a `.wasm` file or a case file changes.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        let display_path = path.into();
        let absolute_path =
            std::path::absolute(&display_path).unwrap_or_else(|_| display_path.clone());
        let origin = Origin::File { display_path, absolute_path };
        Self { origin, is_watched: true, ..Self::memory("") }
    }

    /// A configuration with the text `toml`. It can use only the files given to
    /// [`Self::with_wasm`] and [`Self::with_file`].
    pub fn memory(toml: impl Into<String>) -> Self {
        Self {
            origin: Origin::Memory(toml.into()),
            supplied_files: HashMap::new(),
            bundle: None,
            is_watched: false,
            only_policy_index: None,
            setting_overrides: Vec::new(),
        }
    }

    /// Supplies `bytes` as the component for `use = "<name>"`. `name` must end in `.wasm`.
    #[must_use]
    pub fn with_wasm(self, name: impl Into<String>, bytes: impl Into<Arc<[u8]>>) -> Self {
        self.with_file(name, bytes)
    }

    /// Supplies `bytes` as the file that the configuration calls `name`, such as one of its `cases`.
    #[must_use]
    pub fn with_file(mut self, name: impl Into<String>, bytes: impl Into<Arc<[u8]>>) -> Self {
        self.supplied_files.insert(name.into(), bytes.into());
        self
    }

    /// Adds the policies and the cases of `bundle` after those of the configuration.
    #[must_use]
    pub fn with_bundle(self, bundle: Bundle) -> Self {
        Self { bundle: Some(Arc::new(bundle)), ..self }
    }

    /// Reads the files once, and does not watch them.
    #[must_use]
    pub fn unwatched(self) -> Self {
        Self { is_watched: false, ..self }
    }

    /// Keeps only the policy at `policy_index`, in enforce mode, so that it can be measured alone.
    #[must_use]
    #[doc(hidden)]
    pub fn with_only_policy(self, policy_index: usize) -> Self {
        Self { only_policy_index: Some(policy_index), ..self }
    }

    /// Overrides the setting at the dotted `path` of the policy at `policy_index`.
    #[must_use]
    #[doc(hidden)]
    pub fn with_setting(mut self, policy_index: usize, path: &str, value: Value) -> Self {
        self.setting_overrides.push(SettingOverride { policy_index, path: path.into(), value });
        self
    }

    /// Returns the base directory of relative paths, or `None` for a source in memory.
    pub(crate) fn get_directory(&self) -> Option<PathBuf> {
        match &self.origin {
            Origin::File { absolute_path, .. } => Some(absolute_path.with_file_name("")),
            Origin::Memory(_) => None,
        }
    }

    /// The name of the source in error messages.
    pub fn name(&self) -> String {
        match &self.origin {
            Origin::File { display_path, .. } => display_path.display().to_string(),
            Origin::Memory(_) => "configuration".into(),
        }
    }
}

/// A file's device, inode, length and change time, or `None` if the file is missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileFingerprint(Option<(u64, u64, u64, i64, i64)>);

pub type FileFingerprints = Vec<(PathBuf, FileFingerprint)>;

impl FileFingerprint {
    pub fn from_path(path: &Path) -> Self {
        let Ok(file) = std::fs::metadata(path) else { return Self(None) };
        Self(Some((file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec())))
    }

    /// Whether both have the same device and inode, as after a write in place.
    pub fn is_same_file(self, other: Self) -> bool {
        let identify = |Self(fields)| fields.map(|(device, inode, ..)| (device, inode));
        identify(self) == identify(other)
    }
}

/// Reads the files of a source, and records the fingerprint of each before it opens it.
pub struct SourceReader {
    pub source: Source,
    pub files: FileFingerprints,
}

impl SourceReader {
    pub fn new(source: Source) -> Self {
        Self { source, files: Vec::new() }
    }

    pub fn read_config(&mut self) -> Result<String> {
        match self.source.origin.clone() {
            Origin::Memory(text) => {
                validate_file_size(text.len() as u64, MAX_CONFIG_BYTES)?;
                Ok(text)
            }
            Origin::File { absolute_path, .. } => {
                let bytes = self.read_file(absolute_path, MAX_CONFIG_BYTES)?;
                String::from_utf8(bytes)
                    .ok()
                    .context("the file is not UTF-8 text; save it as UTF-8")
            }
        }
    }

    /// Reads the component or the signature called `name`.
    pub fn read_policy_file(&mut self, name: &str) -> Result<Vec<u8>> {
        self.read_named_file(name, MAX_WASM_BYTES)
    }

    /// Reads the file that the configuration calls `name`. A supplied file takes precedence.
    pub fn read_named_file(&mut self, name: &str, max_bytes: usize) -> Result<Vec<u8>> {
        if let Some(bytes) = self.source.supplied_files.get(name) {
            validate_file_size(bytes.len() as u64, max_bytes)?;
            return Ok(bytes.to_vec());
        }
        let Some(directory) = self.source.get_directory() else {
            bail!(
                "no file of that name was supplied to `Source::with_wasm` or `Source::with_file`"
            );
        };
        self.read_file(directory.join(name), max_bytes)
    }

    fn read_file(&mut self, path: PathBuf, max_bytes: usize) -> Result<Vec<u8>> {
        self.files.push((path.clone(), FileFingerprint::from_path(&path)));
        let describe_error = || format!("cannot read {}", path.display());
        let metadata = std::fs::metadata(&path).with_context(describe_error)?;
        ensure!(metadata.is_file(), "{} is not a regular file", path.display());
        validate_file_size(metadata.len(), max_bytes)?;
        std::fs::read(&path).with_context(describe_error)
    }
}

fn validate_file_size(bytes: u64, max_bytes: usize) -> Result<()> {
    ensure!(bytes <= max_bytes as u64, "the file is larger than {} MiB", max_bytes / MIB);
    Ok(())
}
