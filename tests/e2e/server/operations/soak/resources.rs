//! The memory, file descriptors and child processes of a server, as `/proc` reports them.

use std::fs::{read_dir, read_to_string};
use std::time::Duration;

use super::run::SoakRun;

const SAMPLE_COUNT: u32 = 10;
/// In a shorter run, the caches and pools are still growing.
const MIN_DURATION_FOR_GROWTH: Duration = Duration::from_secs(120);
const MAX_GROWTH_MEGABYTES: usize = 32;
const MAX_GROWTH_DESCRIPTORS: usize = 16;

pub fn count_descriptors(process_id: u32) -> usize {
    read_dir(format!("/proc/{process_id}/fd")).unwrap().count()
}

/// Zombie processes count too.
pub fn count_child_processes(process_id: u32) -> usize {
    let parent_line = format!("\nPPid:\t{process_id}\n");
    let entries = read_dir("/proc").unwrap().flatten();
    let statuses = entries.filter_map(|entry| read_to_string(entry.path().join("status")).ok());
    statuses.filter(|status| status.contains(&parent_line)).count()
}

fn measure_resident_megabytes(process_id: u32) -> usize {
    let status = read_to_string(format!("/proc/{process_id}/status")).unwrap();
    let kilobytes = status.split("VmRSS:").nth(1).unwrap().split_whitespace().next().unwrap();
    kilobytes.parse::<usize>().unwrap() / 1024
}

/// Compares the minimum of the last three `samples` with the maximum of the first half, so a leak
/// counts as growth and a spike does not.
fn compute_growth(samples: &[usize]) -> usize {
    let early_maximum = samples[..samples.len() / 2].iter().max().unwrap();
    samples.iter().rev().take(3).min().unwrap().saturating_sub(*early_maximum)
}

/// Samples the process throughout `run`. After a long run, asserts that its usage has not grown.
pub async fn monitor_resources(run: &SoakRun, process_id: u32) {
    let mut megabytes = Vec::new();
    let mut descriptor_counts = Vec::new();
    for _ in 0..SAMPLE_COUNT {
        tokio::time::sleep(run.duration / (SAMPLE_COUNT + 1)).await;
        megabytes.push(measure_resident_megabytes(process_id));
        descriptor_counts.push(count_descriptors(process_id));
    }
    eprintln!("{}: resident MB {megabytes:?}, descriptors {descriptor_counts:?}", run.name);
    if run.duration >= MIN_DURATION_FOR_GROWTH {
        assert!(compute_growth(&megabytes) <= MAX_GROWTH_MEGABYTES);
        assert!(compute_growth(&descriptor_counts) <= MAX_GROWTH_DESCRIPTORS);
    }
}
