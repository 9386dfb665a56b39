//! Finds the session from which a Claude Code session was forked.
//!
//! No event names that session. A fork's transcript starts with a copy of the history, in which each
//! of the model's responses has the id of the session that requested it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Deserialize;
use varco_hooks::{CodingAgent, HookEvent, HookInput};

/// The first response follows only the first prompt, its attachments and the system prompt.
const MAX_SEARCH_BYTES: u64 = 64 << 20;
/// A compacted history may start with a response of an intermediate fork.
const MAX_FORK_DEPTH: usize = 16;
/// Replaces the transcript's extension in the name of a file that exists from a fork's start until
/// its transcript is written.
const PENDING_EXTENSION: &str = "varco-fork";
const TRANSCRIPT_TIMEOUT: Duration = Duration::from_secs(10);
const TRANSCRIPT_POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TranscriptRecord {
    r#type: String,
    request_session_id: Option<String>,
}

/// Records that the session of `input` is a fork, so that its tool events wait for its transcript.
pub fn mark_pending_fork(input: &HookInput) -> std::io::Result<()> {
    let Some(path) = input.transcript_path().map(Path::new) else { return Ok(()) };
    path.parent().map(std::fs::create_dir_all).transpose()?;
    std::fs::write(path.with_extension(PENDING_EXTENSION), "")
}

/// Claude Code writes a transcript asynchronously. Before that, a fork's tool event would be checked
/// without the original's state. Its first prompt always precedes the transcript.
pub fn wait_for_fork_transcript(input: &HookInput) -> Result<()> {
    let Some(path) = input.transcript_path().map(Path::new) else { return Ok(()) };
    let marker_path = path.with_extension(PENDING_EXTENSION);
    if input.event() == HookEvent::Prompt || !marker_path.exists() {
        return Ok(());
    }
    let deadline = Instant::now() + TRANSCRIPT_TIMEOUT;
    while read_first_response(path).is_none() {
        ensure!(
            Instant::now() < deadline,
            "the session is a fork, and its transcript was not written within {} s; fork it with \
             session persistence on",
            TRANSCRIPT_TIMEOUT.as_secs()
        );
        std::thread::sleep(TRANSCRIPT_POLL_INTERVAL);
    }
    // A concurrent hook may have removed it.
    _ = std::fs::remove_file(marker_path);
    Ok(())
}

/// Returns the id of the original session, or `None` if the session of `input` is not a fork or has
/// no transcript yet.
pub fn find_original_session(input: &HookInput) -> Option<String> {
    if input.agent() != CodingAgent::Claude {
        return None;
    }
    let own_id = input.history_id().0?;
    let mut session_id = own_id.to_owned();
    let mut path = PathBuf::from(input.transcript_path()?);
    for _ in 0..MAX_FORK_DEPTH {
        let Some(parent_id) = read_first_session_id(&path).filter(|id| *id != session_id) else {
            break;
        };
        path.set_file_name(format!("{parent_id}.jsonl"));
        session_id = parent_id;
    }
    (session_id != own_id).then_some(session_id)
}

/// Returns the id of the session that requested the first response in the transcript at `path`.
fn read_first_session_id(path: &Path) -> Option<String> {
    let session_id = read_first_response(path)?.request_session_id;
    session_id.filter(|id| !id.is_empty() && !id.contains(std::path::is_separator))
}

fn read_first_response(path: &Path) -> Option<TranscriptRecord> {
    let reader = BufReader::new(File::open(path).ok()?.take(MAX_SEARCH_BYTES));
    let lines = reader.lines().map_while(Result::ok);
    lines
        .filter(|line| line.contains("\"requestSessionId\""))
        .filter_map(|line| serde_json::from_str::<TranscriptRecord>(&line).ok())
        .find(|record| record.r#type == "assistant")
}
