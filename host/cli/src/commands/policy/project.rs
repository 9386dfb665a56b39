//! A policy's project directory, as described by the manifest of its language.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use serde_json::Value;
use varco::internal::{Grant, SIGNATURE_SUFFIX, format_suggestion};
use walkdir::WalkDir;

pub const CASES_FILE_NAME: &str = "cases.toml";
const NON_SOURCE_NAMES: [&str; 6] =
    [CASES_FILE_NAME, "target", "node_modules", "__pycache__", "venv", "Cargo.lock"];

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Language {
    Rust,
    Python,
    #[value(alias = "javascript")]
    Js,
}

struct ManifestFormat {
    language: Language,
    file_name: &'static str,
    /// The JSON pointer to the table with `name`, `version` and `description`.
    package_pointer: &'static str,
    capabilities_pointer: Option<&'static str>,
}

const MANIFEST_FORMATS: [ManifestFormat; 3] = [
    ManifestFormat {
        language: Language::Rust,
        file_name: "Cargo.toml",
        package_pointer: "/package",
        capabilities_pointer: None,
    },
    ManifestFormat {
        language: Language::Python,
        file_name: "pyproject.toml",
        package_pointer: "/project",
        capabilities_pointer: Some("/tool/varco/capabilities"),
    },
    ManifestFormat {
        language: Language::Js,
        file_name: "package.json",
        package_pointer: "",
        capabilities_pointer: Some("/varco/capabilities"),
    },
];

pub struct Project {
    pub directory: PathBuf,
    pub language: Language,
    pub name: String,
    pub version: String,
    pub summary: String,
    /// The capabilities that require a grant. Empty for Rust, whose linker determines the imports.
    pub capabilities: Vec<String>,
}

impl Project {
    pub fn open(directory: &Path) -> Result<Self> {
        for format in &MANIFEST_FORMATS {
            let path = directory.join(format.file_name);
            if path.exists() {
                let project = Self::from_manifest(directory, format);
                return project.with_context(|| path.display().to_string());
            }
        }
        bail!(
            "{} has no Cargo.toml, pyproject.toml or package.json; create a policy with \
             `varco policy new`",
            directory.display()
        )
    }

    fn from_manifest(directory: &Path, format: &ManifestFormat) -> Result<Self> {
        let text = std::fs::read_to_string(directory.join(format.file_name))?;
        let text = text.trim_start_matches('\u{feff}');
        let manifest: Value =
            if format.language == Language::Js { text.parse()? } else { toml::from_str(text)? };
        let get_field = |key: &str| {
            let pointer = format!("{}/{key}", format.package_pointer);
            manifest.pointer(&pointer)?.as_str().map(String::from)
        };
        let capabilities = match format.capabilities_pointer.and_then(|path| manifest.pointer(path))
        {
            Some(list) => parse_capabilities(list)?,
            None => Vec::new(),
        };
        let name = get_field("name").context("the manifest has no `name`")?;
        validate_policy_name(&name)?;
        Ok(Self {
            directory: directory.into(),
            language: format.language,
            name,
            version: get_field("version").unwrap_or_default(),
            summary: get_field("description").unwrap_or_default(),
            capabilities,
        })
    }

    pub fn get_wasm_path(&self) -> PathBuf {
        self.directory.join(format!("{}.wasm", self.name)).components().collect()
    }

    /// Returns the path of the file that stores the source fingerprint of the last build.
    pub fn get_fingerprint_path(&self) -> PathBuf {
        self.directory.join(".varco/built-from")
    }

    /// Always `false` for Rust: Cargo's own check is fast, and covers files outside the directory.
    pub fn is_up_to_date(&self) -> bool {
        self.language != Language::Rust
            && self.get_wasm_path().exists()
            && std::fs::read_to_string(self.get_fingerprint_path())
                .is_ok_and(|fingerprint| fingerprint == self.compute_fingerprint())
    }

    /// Returns a string that changes when a source file is written, moved or deleted.
    pub fn compute_fingerprint(&self) -> String {
        let walker = WalkDir::new(&self.directory).follow_links(true).min_depth(1);
        let entries = walker
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| is_source_name(&entry.file_name().to_string_lossy()));
        let mut fingerprint = String::new();
        for entry in entries.flatten() {
            if !entry.file_type().is_dir() {
                let relative_path = entry.path().strip_prefix(&self.directory);
                let modified_time = get_modified_time(entry.path());
                fingerprint += &format!("{relative_path:?} {modified_time:?}\n");
            }
        }
        fingerprint
    }
}

fn parse_capabilities(list: &Value) -> Result<Vec<String>> {
    let capabilities: Vec<String> = serde_json::from_value(list.clone())?;
    let known_names = Grant::ALL.map(Grant::name);
    if let Some(unknown) = capabilities.iter().find(|name| !known_names.contains(&name.as_str())) {
        let expected = known_names.join("`, `");
        let suggestion = format_suggestion(unknown, known_names);
        bail!("unknown capability `{unknown}`, expected one of `{expected}`{suggestion}");
    }
    Ok(capabilities)
}

fn is_source_name(file_name: &str) -> bool {
    !(file_name.starts_with('.')
        || NON_SOURCE_NAMES.contains(&file_name)
        || file_name.ends_with(".wasm")
        || file_name.ends_with(SIGNATURE_SUFFIX))
}

pub fn get_modified_time(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

pub fn validate_policy_name(name: &str) -> Result<()> {
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || "-_".contains(character);
    ensure!(
        name.starts_with(|first: char| first.is_ascii_alphabetic()) && name.chars().all(is_allowed),
        "invalid policy name `{name}`: begin with a letter, and use letters, digits, `-` and `_`"
    );
    Ok(())
}
