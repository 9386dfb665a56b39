//! Reads the manual's pages and code blocks.

use std::path::{Path, PathBuf};

/// Resolves `path` against the repository root.
pub fn resolve_repository_path(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

pub fn read_repository_file(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(resolve_repository_path(path)).unwrap()
}

/// Returns the path and text of `README.md` and of each page in `docs/`.
pub fn read_manual_pages() -> Vec<(String, String)> {
    std::fs::read_dir(resolve_repository_path("docs"))
        .unwrap()
        .map(|entry| format!("docs/{}", entry.unwrap().file_name().display()))
        .filter(|path| path.ends_with(".md"))
        .chain(["README.md".into()])
        .map(|path| (path.clone(), read_repository_file(path)))
        .collect()
}

/// Returns the fenced code blocks of `page` whose info string is `language`.
pub fn extract_code_blocks(page: &str, language: &str) -> Vec<String> {
    let blocks = page.split("```").skip(1).step_by(2);
    blocks
        .filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned()))
        .collect()
}

/// Returns the `language` code blocks of all pages.
pub fn read_manual_code_blocks(language: &str) -> Vec<String> {
    read_manual_pages().iter().flat_map(|(_, page)| extract_code_blocks(page, language)).collect()
}
