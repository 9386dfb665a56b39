//! Reads labelled cases from JSONL or CSV files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use varco::internal::cases::{Case, parse_cases, split_json_lines};
use varco::internal::json_api::LayerName;

use super::spreadsheet;

const MAX_FILE_BYTES: u64 = 1 << 30;

pub fn read_cases(paths: &[PathBuf], default_layer: LayerName) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for path in paths {
        let file_name = path.display().to_string();
        let lines = read_json_lines(path).context(file_name.clone())?;
        cases.extend(parse_cases(&file_name, &lines, default_layer)?);
    }
    Ok(cases)
}

/// Returns the line number and the JSON text of each case.
fn read_json_lines(path: &Path) -> Result<Vec<(u64, String)>> {
    ensure!(path.metadata()?.len() <= MAX_FILE_BYTES, "the file is larger than 1 GiB");
    let text = String::from_utf8(std::fs::read(path)?).ok();
    let text = text.context("the file is not UTF-8 text; save it as JSONL or as \"CSV UTF-8\"")?;
    let text = text.trim_start_matches('\u{feff}');
    let has_json_extension = path
        .extension()
        .is_some_and(|extension| extension.to_string_lossy().to_lowercase().contains("json"));
    if has_json_extension || text.trim_start().starts_with('{') {
        split_json_lines(text)
    } else {
        spreadsheet::convert_to_json_lines(text)
    }
}
