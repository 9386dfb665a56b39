//! Mutates the structure of JSON lines. Most mutations of their bytes would be syntax errors.

use std::sync::LazyLock;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::texts::{BLOCKED_MARKER, REDACTED_MARKER};

/// The material for mutations, which `extract_inputs.py` writes to `$VARCO_FUZZ_VOCABULARY`.
struct Vocabulary {
    /// The keys and type tags in the parser's source.
    words: Vec<String>,
    /// The JSON literals in the parser's tests.
    fragments: Vec<Value>,
}

static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(|| {
    let path = std::env::var("VARCO_FUZZ_VOCABULARY").expect("VARCO_FUZZ_VOCABULARY is not set");
    let (words, fragments) = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    Vocabulary { words, fragments }
});

/// Implements `fuzz_mutator!`: mutates `data[..size]` in place, and returns the new size.
pub fn mutate_json_lines(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let mut rng = Rng::with_seed(seed.into());
    if rng.u8(..4) > 0
        && let Some(mutated) = mutate_random_line(&data[..size], &mut rng)
        && mutated.len() <= max_size
    {
        data[..mutated.len()].copy_from_slice(mutated.as_bytes());
        return mutated.len();
    }
    libfuzzer_sys::fuzzer_mutate(data, size, max_size)
}

/// Returns `None` if the chosen line is not JSON.
fn mutate_random_line(data: &[u8], rng: &mut Rng) -> Option<String> {
    let mut lines: Vec<String> = str::from_utf8(data).ok()?.split('\n').map(Into::into).collect();
    let index = rng.usize(..lines.len());
    match rng.u8(..12) {
        0 if lines.len() > 1 => _ = lines.remove(index),
        1 if lines.len() > 1 => lines.insert(rng.usize(..lines.len()), lines[index].clone()),
        2 if lines.len() > 1 => lines.insert(index, choose_fragment(rng).to_string()),
        _ => {
            let mut document: Value = lines[index].parse().ok()?;
            let copied_node = choose_node(&mut document, rng).clone();
            mutate_node(choose_node(&mut document, rng), copied_node, rng);
            lines[index] = document.to_string();
        }
    }
    Some(lines.join("\n"))
}

fn choose_node<'a>(value: &'a mut Value, rng: &mut Rng) -> &'a mut Value {
    let child_count = match value {
        Value::Array(items) => items.len(),
        Value::Object(fields) => fields.len(),
        _ => 0,
    };
    if child_count == 0 || rng.u8(..5) == 0 {
        return value;
    }
    // The scalar fields of an envelope outnumber the one that has the content.
    let index = (0..3)
        .map(|_| rng.usize(..child_count))
        .find(|index| matches!(get_child(value, *index), Value::Array(_) | Value::Object(_)));
    choose_node(get_child(value, index.unwrap_or_else(|| rng.usize(..child_count))), rng)
}

fn get_child(container: &mut Value, index: usize) -> &mut Value {
    match container {
        Value::Object(fields) => fields.values_mut().nth(index).unwrap(),
        array => &mut array[index],
    }
}

fn mutate_node(node: &mut Value, copied_node: Value, rng: &mut Rng) {
    let operand = match rng.u8(..12) {
        0..3 => choose_fragment(rng),
        3..6 => choose_word(rng).into(),
        6..8 => REDACTED_MARKER.into(),
        8 => BLOCKED_MARKER.into(),
        9 => copied_node,
        _ => rng
            .choice([json!(null), json!(true), json!(0), json!(1), json!(""), json!([]), json!({})])
            .unwrap(),
    };
    match (rng.u8(..12), node, operand) {
        (0, node, _) => *node = json!([node.take()]),
        (1, node, _) => *node = node.to_string().into(),
        (2, Value::Array(items), _) if !items.is_empty() => {
            items.remove(rng.usize(..items.len()));
        }
        (2, Value::Object(fields), _) => fields.retain(|_, _| rng.u8(..4) > 0),
        (3, Value::Object(fields), Value::Object(other_fields)) => fields.extend(other_fields),
        (3, Value::Object(fields), Value::String(key)) => _ = fields.insert(key, json!(0)),
        (4..10, Value::Object(fields), operand) => _ = fields.insert(choose_word(rng), operand),
        (3..10, Value::Array(items), operand) => items.insert(rng.usize(..=items.len()), operand),
        (_, node, operand) => *node = operand,
    }
}

fn choose_word(rng: &mut Rng) -> String {
    rng.choice(&VOCABULARY.words).unwrap().clone()
}

fn choose_fragment(rng: &mut Rng) -> Value {
    rng.choice(&VOCABULARY.fragments).unwrap().clone()
}
