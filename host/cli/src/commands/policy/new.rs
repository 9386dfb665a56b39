//! `varco policy new`. The SDK is copied into the project, so the project needs no Varco checkout.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};

use super::project::{Language, validate_policy_name};

static SDK: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../guest-sdk");
static CONTRACT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../common/contract");
static MATCHER: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../common/matcher");
const WORKSPACE_MANIFEST: &str = include_str!("../../../../../Cargo.toml");
/// The policy name in the templates, which is replaced with the project's name.
const NAME_PLACEHOLDER: &str = "starter";

pub fn create_project(directory: &Path, language: Language) -> Result<()> {
    let absolute_path = std::path::absolute(directory)?;
    let name = absolute_path.file_name().unwrap_or_default().to_string_lossy();
    validate_policy_name(&name)?;
    let is_available = match directory.read_dir() {
        Ok(mut entries) => entries.next().is_none(),
        Err(_) => !directory.exists(),
    };
    ensure!(is_available, "{} already exists, and was not overwritten", directory.display());

    copy_sdk(directory, language)?;
    let language_template = match language {
        Language::Rust => "starters/rust",
        Language::Python => "starters/python",
        Language::Js => "starters/js",
    };
    for template in ["starters/common", language_template] {
        for (mut path, text) in list_files(get_sdk_directory(template)?) {
            // A template's manifest ends in `.in`, or Cargo would treat it as a workspace member.
            if path.extension().is_some_and(|extension| extension == "in") {
                path.set_extension("");
            }
            write_file(&directory.join(path), &text.replace(NAME_PLACEHOLDER, &name))?;
        }
    }
    Ok(())
}

fn copy_sdk(directory: &Path, language: Language) -> Result<()> {
    let packages = match language {
        Language::Rust => {
            write_file(&directory.join("sdk/Cargo.toml"), &generate_sdk_manifest()?)?;
            vec![
                ("sdk/common/contract", &CONTRACT),
                ("sdk/common/matcher", &MATCHER),
                ("sdk/guest-sdk/macros", get_sdk_directory("macros")?),
                ("sdk/guest-sdk/rust", get_sdk_directory("rust")?),
            ]
        }
        Language::Python => vec![("varco_sdk", get_sdk_directory("python/varco_sdk")?)],
        Language::Js => vec![("sdk", get_sdk_directory("js")?)],
    };
    for (destination, package) in packages {
        for (path, text) in list_files(package) {
            write_file(&directory.join(destination).join(path), text)?;
        }
    }
    Ok(())
}

/// Derives the SDK's workspace manifest from this repository's, so that the SDK's crates inherit
/// the dependency versions that they are tested with.
fn generate_sdk_manifest() -> Result<String> {
    let mut manifest: toml::Table = WORKSPACE_MANIFEST.parse()?;
    manifest.remove("profile");
    if let Some(toml::Value::Table(workspace)) = manifest.get_mut("workspace") {
        workspace.insert("members".into(), vec!["common/*", "guest-sdk/*"].into());
    }
    Ok(manifest.to_string())
}

fn get_sdk_directory(path: &str) -> Result<&'static Dir<'static>> {
    SDK.get_dir(path).with_context(|| format!("the embedded SDK has no directory `{path}`"))
}

/// Returns the relative path and the contents of each text file under `root`.
fn list_files(root: &'static Dir) -> Vec<(PathBuf, &'static str)> {
    let mut files = Vec::new();
    let mut pending_directories = vec![root];
    while let Some(directory) = pending_directories.pop() {
        for file in directory.files() {
            if let Some(text) = file.contents_utf8() {
                let path = file.path().strip_prefix(root.path()).unwrap_or(file.path());
                files.push((path.into(), text));
            }
        }
        pending_directories.extend(directory.dirs());
    }
    files
}

/// Writes `text` to `path`, creating the parent directories.
fn write_file(path: &Path, text: &str) -> Result<()> {
    std::fs::create_dir_all(path.with_file_name(""))
        .and_then(|()| std::fs::write(path, text))
        .with_context(|| format!("cannot write {}", path.display()))
}
