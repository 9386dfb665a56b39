//! Sends a sample of the text files under some directories through each preset, as tool results.
//! `docs/accuracy.md` describes the method.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use varco::{Outcome, ReportedFinding};

const MAX_FILE_BYTES: u64 = 1 << 20;
/// The number of bytes shown on each side of a finding in the listing.
const CONTEXT_BYTES: usize = 40;

#[derive(Parser)]
struct Options {
    #[arg(required = true)]
    directories: Vec<PathBuf>,
    /// The number of files to sample
    #[arg(long, default_value_t = 3000)]
    count: usize,
    /// The seed of the random sample
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

struct SampleFile {
    path: PathBuf,
    text: String,
}

#[derive(Deserialize)]
struct Decision {
    outcome: Outcome,
    reason: Option<String>,
    result: Option<String>,
    findings: Vec<ReportedFinding>,
}

fn main() -> Result<()> {
    let files = sample_files(&Options::parse())?;
    let byte_count: usize = files.iter().map(|file| file.text.len()).sum();
    println!("{} files, {:.1} MB\n", files.len(), byte_count as f64 / 1e6);
    println!("| Preset | Blocked | Edited | Seconds | Files with each kind of finding |");
    println!("| --- | --- | --- | --- | --- |");
    let output_directory = Path::new(env!("CARGO_TARGET_TMPDIR"));
    for preset in ["chat", "coding"] {
        let start = Instant::now();
        let decisions = check_files(preset, &files)?;
        print_summary(preset, &files, &decisions, start.elapsed().as_secs_f64());
        write_listing(&output_directory.join(format!("files-{preset}.tsv")), &files, &decisions)?;
    }
    println!("\nEach finding is listed in {}/files-*.tsv", output_directory.display());
    Ok(())
}

/// Returns distinct, non-empty UTF-8 files, ordered by a hash of the seed and the path.
fn sample_files(options: &Options) -> Result<Vec<SampleFile>> {
    let mut paths = Vec::new();
    for entry in options.directories.iter().flat_map(walkdir::WalkDir::new) {
        let entry = entry?;
        if entry.file_type().is_file() && (1..=MAX_FILE_BYTES).contains(&entry.metadata()?.len()) {
            paths.push(entry.into_path());
        }
    }
    paths.sort_by_cached_key(|path| Sha256::digest(format!("{} {}", options.seed, path.display())));
    let mut files = Vec::new();
    let mut digests = BTreeSet::new();
    for path in paths {
        if files.len() < options.count
            && let Ok(text) = String::from_utf8(std::fs::read(&path)?)
            && !text.contains('\0')
            && digests.insert(Sha256::digest(&text))
        {
            files.push(SampleFile { path, text });
        }
    }
    Ok(files)
}

fn check_files(preset: &str, files: &[SampleFile]) -> Result<Vec<Decision>> {
    let directory = tempfile::tempdir()?;
    let events_path = directory.path().join("events.jsonl");
    let mut events = BufWriter::new(File::create(&events_path)?);
    for SampleFile { text, .. } in files {
        let event = json!({"layer": "tool", "tool": "read_file", "arguments": {}, "result": text});
        writeln!(events, "{event}")?;
    }
    events.flush()?;
    let run_varco = |arguments: &[&str]| -> Result<Vec<u8>> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_varco"));
        command.args(arguments).current_dir(&directory).stdin(File::open(&events_path)?);
        let output = command.output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(output.stdout)
    };
    run_varco(&["init", "--preset", preset])?;
    let output = run_varco(&["check", "--jsonl", "--dry-run"])?;
    let decisions = serde_json::Deserializer::from_slice(&output).into_iter();
    let decisions: Vec<_> =
        decisions.collect::<Result<_, _>>().context("cannot parse a decision")?;
    ensure!(
        decisions.len() == files.len(),
        "{} decisions for {} files",
        decisions.len(),
        files.len()
    );
    Ok(decisions)
}

fn print_summary(preset: &str, files: &[SampleFile], decisions: &[Decision], seconds: f64) {
    let mut blocked_count = 0;
    let mut edited_count = 0;
    let mut file_counts = BTreeMap::<&str, usize>::new();
    for (file, decision) in files.iter().zip(decisions) {
        blocked_count += usize::from(!decision.outcome.passes());
        edited_count +=
            usize::from(decision.result.as_ref().is_some_and(|text| *text != file.text));
        let kinds: BTreeSet<_> = decision.findings.iter().map(|finding| &finding.kind).collect();
        for kind in kinds {
            *file_counts.entry(kind).or_default() += 1;
        }
    }
    let kinds: Vec<_> = file_counts.iter().map(|(kind, count)| format!("{kind} {count}")).collect();
    println!(
        "| `{preset}` | {blocked_count} | {edited_count} | {seconds:.1} | {} |",
        kinds.join(", ")
    );
}

/// Writes one line for each block and finding, with enough context to identify false positives.
fn write_listing(path: &Path, files: &[SampleFile], decisions: &[Decision]) -> Result<()> {
    let mut listing = BufWriter::new(File::create(path)?);
    for (SampleFile { path, text }, decision) in files.iter().zip(decisions) {
        let path = path.display();
        if let Some(reason) = &decision.reason {
            writeln!(listing, "{path}\t{}\t{reason}", decision.outcome)?;
        }
        for finding in &decision.findings {
            let range = finding.start.unwrap_or(0)..finding.end.unwrap_or(0);
            let [before, value, after] = varco_sdk::text::around(text, range.into());
            let before = varco_sdk::text::tail(before, CONTEXT_BYTES);
            let value = varco_sdk::text::head(value, 4 * CONTEXT_BYTES);
            let after = varco_sdk::text::head(after, CONTEXT_BYTES);
            let excerpt = format!("{before}«{value}»{after}");
            writeln!(listing, "{path}\t{}\t{}", finding.kind, excerpt.escape_debug())?;
        }
    }
    Ok(listing.flush()?)
}
