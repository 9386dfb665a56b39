//! Measures the policy set for each value of one setting.

use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::Value;
use varco::internal::cases::Case;
use varco::internal::numbers::normalize_numbers;
use varco::{Mode, PolicySet, Purpose, Source};

use super::measurement::{DailyTraffic, Measurement, measure_cases};
use crate::loading;

const MAX_VALUES: usize = 100;

#[derive(Clone)]
pub struct Sweep {
    /// The policy's name, a dot, and the setting's dotted path.
    pub target: String,
    values: Vec<Value>,
}

#[derive(Serialize)]
pub struct SweepPoint {
    pub value: Value,
    #[serde(flatten)]
    pub measurement: Measurement,
}

impl FromStr for Sweep {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (target, values) = text
            .split_once('=')
            .context("expected POLICY.SETTING=VALUES, such as injection.threshold=0.3:0.9:0.1")?;
        let range: Result<Vec<f64>, _> = values.split(':').map(str::parse).collect();
        let mut values = match range.as_deref() {
            Ok(&[start, end, step]) => expand_range(start, end, step)?,
            _ => serde_json::from_str(&format!("[{values}]"))
                .unwrap_or_else(|_| values.split(',').map(parse_value).collect()),
        };
        for value in &mut values {
            normalize_numbers(value);
        }
        ensure!(!values.is_empty(), "expected at least one value after `=`");
        ensure!(values.len() <= MAX_VALUES, "the sweep has more than {MAX_VALUES} values");
        Ok(Self { target: target.trim().into(), values })
    }
}

/// Parses `text` as JSON, or else returns it as a string.
fn parse_value(text: &str) -> Value {
    text.trim().parse().unwrap_or_else(|_| Value::from(text.trim()))
}

/// Returns the values from `start` to `end` inclusive, and at most `MAX_VALUES + 1` of them.
fn expand_range(start: f64, end: f64, step: f64) -> Result<Vec<Value>> {
    ensure!(
        step > 0.0 && start <= end,
        "range {start}:{end}:{step} must be ascending, with a step above 0"
    );
    // Rounding makes three steps of 0.1 equal 0.3.
    let numbers = (0..=MAX_VALUES).map(|index| ((start + step * index as f64) * 1e9).round() / 1e9);
    let numbers = numbers.take_while(|&number| number <= end);
    Ok(numbers.map(|number| parse_value(&number.to_string())).collect())
}

impl Sweep {
    pub async fn measure_values(
        &self,
        policy_set: &PolicySet,
        source: &Source,
        cases: &[Case],
        traffic: DailyTraffic,
    ) -> Result<Vec<SweepPoint>> {
        let (policy_index, mode, setting_path) = self.resolve_target(policy_set)?;
        let mut source = source.clone();
        // A shadow policy does not affect the set's outcomes, so it is measured in isolation.
        if mode == Mode::Shadow {
            source = source.with_only_policy(policy_index);
        }
        let mut points = Vec::new();
        for value in &self.values {
            let source = source.clone().with_setting(policy_index, setting_path, value.clone());
            let guard = loading::load_guard(source, Purpose::DryRun).await?;
            let name = value.as_str().map_or_else(|| value.to_string(), Into::into);
            let mut measurement = measure_cases(&name, &guard, cases, traffic).await?;
            measurement.misclassified.clear();
            points.push(SweepPoint { value: value.clone(), measurement });
        }
        Ok(points)
    }

    /// Returns the index and the mode of the target policy, and the path of the setting.
    fn resolve_target(&self, policy_set: &PolicySet) -> Result<(usize, Mode, &str)> {
        for (policy_index, policy) in policy_set.policies().enumerate() {
            if let Some(setting_path) = self.target.strip_prefix(&format!("{}.", policy.name)) {
                return Ok((policy_index, policy.mode, setting_path));
            }
        }
        let names: Vec<_> = policy_set.policies().map(|policy| &*policy.name).collect();
        bail!("--sweep must start with a policy's name and a dot; there are {}", names.join(", "))
    }
}
