//! The on-disk cache of compiled code. This process executes its entries, so the directory must be
//! private to the user, and each entry's checksum is verified before use.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use wasmtime::Module;
use wasmtime::component::Component;

use super::error::add_context;
use crate::digest::{Digest, compute_digest};
use crate::limits::{KIB, MIB};

const EXTENSION: &str = "varco-code";
const MAX_BYTES: u64 = 1024 * MIB as u64;
/// An entry's modification time is that of its last use, to within this. Each update is a disk write.
const USE_TIME_RESOLUTION: Duration = Duration::from_secs(600);
/// Part of each key, because a snapshot depends on the host's responses during `configure`.
const HOST_VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), include_str!("../../wit/policy.wit"));
/// Part of each key. It changes with the layout of an entry, or the output of `super::snapshot`.
const FORMAT_VERSION: u8 = 3;

/// The compiled form of a code component or of a state module.
pub enum Artifact {
    Code(Component),
    State(Module),
}

#[derive(Clone, Copy)]
pub enum ArtifactKind {
    Code,
    State,
}

/// A verified file. It consists of an optional artifact, which is first so that it can be mapped;
/// the metadata as JSON; `artifact_bytes`; and a CRC-32 of the key and of all of the above.
struct Entry<T> {
    file: File,
    artifact_bytes: u64,
    metadata: T,
}

pub struct CodeCache {
    dir: PathBuf,
    engine: wasmtime::Engine,
    /// Covers the host's version, the CPU and the configuration of `engine`.
    host_digest: Digest,
}

impl CodeCache {
    /// Logs a warning and returns `None` if `dir` is unusable or not private. The cache is
    /// optional.
    pub fn open(dir: PathBuf, engine: &wasmtime::Engine) -> Option<Self> {
        let mut target = DefaultHasher::new();
        (FORMAT_VERSION, engine.precompile_compatibility_hash()).hash(&mut target);
        let cache = Self {
            dir: std::path::absolute(dir).ok()?.join("code"),
            engine: engine.clone(),
            host_digest: compute_digest(&[HOST_VERSION.as_bytes(), &target.finish().to_le_bytes()]),
        };
        if let Err(error) = cache.create_private_directory() {
            tracing::warn!("not caching in {}: {error}", cache.dir.display());
            return None;
        }
        Some(cache)
    }

    fn create_private_directory(&self) -> Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.dir)?;
        ensure!(is_private(&fs::metadata(&self.dir)?), "other users have access to the directory");
        Ok(())
    }

    fn get_entry_path(&self, key: &Digest) -> PathBuf {
        let name = compute_digest(&[&self.host_digest, key]);
        self.dir.join(hex::encode(name)).with_extension(EXTENSION)
    }

    /// Returns `None` if the entry is missing, corrupt or not private to the user.
    fn open_entry<T: DeserializeOwned>(&self, key: &Digest) -> Option<Entry<T>> {
        let file = File::open(self.get_entry_path(key)).ok()?;
        // Checked on the open file, in case the directory was replaced after its own check.
        let file_metadata = file.metadata().ok().filter(is_private)?;
        let checksum_offset = file_metadata.len().checked_sub(size_of::<u32>() as u64)?;
        let length_offset = checksum_offset.checked_sub(size_of::<u64>() as u64)?;
        let checksum = u32::from_le_bytes(read_array(&file, checksum_offset)?);
        if checksum != compute_checksum(key, (&file).take(checksum_offset)).ok()? {
            return None;
        }
        let artifact_bytes = u64::from_le_bytes(read_array(&file, length_offset)?);
        let json = read_range(&file, artifact_bytes, length_offset)?;
        let age = file_metadata.modified().ok().and_then(|time| time.elapsed().ok());
        if age.is_none_or(|age| age > USE_TIME_RESOLUTION) {
            let _ = file.set_modified(SystemTime::now());
        }
        Some(Entry { file, artifact_bytes, metadata: serde_json::from_slice(&json).ok()? })
    }

    pub fn contains(&self, key: &Digest) -> bool {
        self.get_entry_path(key).exists()
    }

    pub fn get_metadata<T: DeserializeOwned>(&self, key: &Digest) -> Option<T> {
        Some(self.open_entry(key)?.metadata)
    }

    /// Returns `None` if the entry is missing or unusable, or has no artifact of `kind`.
    pub fn get<T: DeserializeOwned>(
        &self,
        key: &Digest,
        kind: ArtifactKind,
    ) -> Option<(T, Artifact)> {
        let Entry { file, artifact_bytes, metadata } = self.open_entry(key)?;
        let engine = &self.engine;
        // Mapping the file loads only the pages that are used. It fails on a `noexec` mount.
        let descriptor_path = format!("/dev/fd/{}", file.as_raw_fd());
        let read_artifact = || read_range(&file, 0, artifact_bytes);
        #[expect(unsafe_code, reason = "Wasmtime cannot check machine code")]
        // SAFETY: the open file is private to this user and its checksum matches, so it begins with
        // the output of `serialize` in `write_entry`. An entry is replaced or deleted, but never
        // modified. Wasmtime verifies the artifact's kind, and that it is compatible with `engine`.
        let artifact = unsafe {
            match kind {
                ArtifactKind::Code => match Component::deserialize_file(engine, descriptor_path) {
                    Ok(component) => Artifact::Code(component),
                    Err(_) => {
                        Artifact::Code(Component::deserialize(engine, read_artifact()?).ok()?)
                    }
                },
                ArtifactKind::State => match Module::deserialize_file(engine, descriptor_path) {
                    Ok(module) => Artifact::State(module),
                    Err(_) => Artifact::State(Module::deserialize(engine, read_artifact()?).ok()?),
                },
            }
        };
        Some((metadata, artifact))
    }

    pub fn put(&self, key: &Digest, metadata: &impl Serialize, artifact: Option<Artifact>) {
        if let Err(error) = self
            .write_entry(key, metadata, artifact)
            .and_then(|()| evict_entries(&self.dir, MAX_BYTES))
        {
            tracing::warn!("cannot cache compiled code in {}: {error}", self.dir.display());
        }
    }

    fn write_entry(
        &self,
        key: &Digest,
        metadata: &impl Serialize,
        artifact: Option<Artifact>,
    ) -> Result<()> {
        self.create_private_directory()?;
        let serialized = match artifact {
            Some(Artifact::Code(component)) => component.serialize(),
            Some(Artifact::State(module)) => module.serialize(),
            None => Ok(Vec::new()),
        };
        let mut entry = serialized.map_err(add_context("cannot serialize the artifact"))?;
        let artifact_bytes = entry.len() as u64;
        serde_json::to_writer(&mut entry, metadata)?;
        entry.extend(artifact_bytes.to_le_bytes());
        entry.extend(compute_checksum(key, entry.as_slice())?.to_le_bytes());
        let suffix = format!(".{EXTENSION}");
        let mut file = tempfile::Builder::new().suffix(&suffix).tempfile_in(&self.dir)?;
        file.write_all(&entry)?;
        file.persist(self.get_entry_path(key))?;
        Ok(())
    }
}

/// Detects accidental corruption. Only the file's permissions protect it from an attacker, who
/// could recompute any checksum.
fn compute_checksum(key: &Digest, contents: impl Read) -> std::io::Result<u32> {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    let mut reader = BufReader::with_capacity(64 * KIB, contents);
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let chunk_bytes = chunk.len();
        reader.consume(chunk_bytes);
    }
    Ok(hasher.finalize())
}

fn read_array<const N: usize>(file: &File, offset: u64) -> Option<[u8; N]> {
    read_range(file, offset, offset + N as u64)?.try_into().ok()
}

fn read_range(file: &File, start: u64, end: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; usize::try_from(end.checked_sub(start)?).ok()?];
    file.read_exact_at(&mut bytes, start).ok()?;
    Some(bytes)
}

fn is_private(metadata: &fs::Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o077 == 0
}

/// Deletes the least recently used entries until the total size is at most `max_bytes`.
fn evict_entries(dir: &Path, max_bytes: u64) -> Result<()> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(dir)?.flatten() {
        let path = entry.path();
        if path.extension().is_some_and(|extension| extension == EXTENSION)
            && let Ok(metadata) = fs::metadata(&path)
            && let Ok(modified) = metadata.modified()
        {
            entries.push((modified, metadata.len(), path));
        }
    }
    entries.sort_unstable();
    let mut total_bytes = 0;
    for (_, bytes, path) in entries.into_iter().rev() {
        total_bytes += bytes;
        if total_bytes > max_bytes {
            // Another process may have deleted the file already.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eviction_deletes_only_least_recently_used_entries() {
        let dir = tempfile::tempdir().unwrap();
        let names = ["metadata.txt", "old.varco-code", "recent.varco-code", "new.varco-code"];
        for (seconds, name) in (1..).zip(names) {
            let file = File::create(dir.path().join(name)).unwrap();
            file.set_len(10).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
        }
        evict_entries(dir.path(), 25).unwrap();
        assert_eq!(names.map(|name| dir.path().join(name).exists()), [true, false, true, true]);
    }
}
