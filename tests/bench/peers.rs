//! Loads the rules, sample texts and timings from the peers' directory.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

#[derive(Deserialize)]
struct Rules {
    patterns: BTreeMap<String, String>,
    phrases: Vec<String>,
}

#[derive(Deserialize)]
struct Sample {
    expect: Option<String>,
    text: String,
}

#[derive(Deserialize)]
pub struct Timing {
    peer: String,
    work: String,
    bytes: usize,
    pub median_us: f64,
    pub added_us: Option<f64>,
    pub requests_per_s: Option<f64>,
    pub rss_mb: Option<f64>,
}

pub struct Peers {
    pub directory: PathBuf,
    pub regexes: Vec<String>,
    pub phrases: Vec<String>,
    samples: Vec<Sample>,
    timings: Vec<Timing>,
}

impl Peers {
    pub fn from_directory(directory: &Path) -> Result<Self> {
        let rules =
            std::fs::read(directory.join("rules.json")).context("cannot read rules.json")?;
        let Rules { patterns, phrases } = serde_json::from_slice(&rules)?;
        let samples =
            read_json_output(Command::new("python3").arg("-B").arg(directory.join("workload.py")))?;
        let regexes = patterns.into_values().collect();
        Ok(Self { directory: directory.into(), regexes, phrases, samples, timings: Vec::new() })
    }

    /// Runs the benchmarks of the peers in `names`. Does nothing if `install_directory` is `None`.
    pub fn measure_peers(&mut self, install_directory: Option<&str>, names: &[&str]) -> Result<()> {
        if let Some(install_directory) = install_directory {
            eprintln!("timing {}", names.join(", "));
            let mut command = Command::new(self.directory.join("run.sh"));
            self.timings.extend(read_json_output(command.arg(install_directory).args(names))?);
        }
        Ok(())
    }

    /// Configures `patterns` with the peers' rules. A JSON array of strings is also valid TOML.
    pub fn build_config(&self) -> String {
        let regexes = json!(self.regexes);
        let phrases = json!(self.phrases);
        format!(
            "[[policy]]\nuse = 'patterns'\n\
             settings = {{ regexes = {regexes}, phrases = {phrases} }}\n"
        )
    }

    /// Returns the samples of `byte_count` bytes that match no rule.
    pub fn list_clean_texts(&self, byte_count: usize) -> Vec<String> {
        let clean_samples = self.samples.iter().filter(|sample| sample.expect.is_none());
        clean_samples
            .map(|sample| sample.text.clone())
            .filter(|text| text.len() == byte_count)
            .collect()
    }

    /// Returns one matching text for each rule.
    pub fn list_violations(&self) -> Vec<&str> {
        self.samples
            .iter()
            .filter(|sample| sample.expect.is_some())
            .map(|sample| &*sample.text)
            .collect()
    }

    pub fn find_timing(&self, peer: &str, work: &str, byte_count: usize) -> Option<&Timing> {
        self.timings.iter().rfind(|timing| {
            timing.peer == peer && timing.work == work && timing.bytes == byte_count
        })
    }

    pub fn get_median_us(&self, peer: &str, work: &str, byte_count: usize) -> Option<f64> {
        self.find_timing(peer, work, byte_count).map(|timing| timing.median_us)
    }
}

fn read_json_output<T: DeserializeOwned>(command: &mut Command) -> Result<Vec<T>> {
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter()
        .collect::<Result<_, _>>()?)
}
