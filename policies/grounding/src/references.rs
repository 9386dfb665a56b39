//! Checks references, such as order numbers, against a fact.

use std::collections::BTreeSet;

use varco_sdk::{Result, Value, settings};

use crate::reply::{MatchKind, Reply, Violations};

#[settings]
pub struct Settings {
    /// The regex that matches a reference. If a match includes a label, as with `order \d+`, its
    /// last word is also looked up.
    pub regex: String,
    /// The name of the fact that lists the references that are valid for this user.
    fact: String,
    /// If the fact is a list of objects, the field with the reference. The default is any field.
    field: Option<String>,
}

impl Settings {
    /// Returns the unknown references. `index` is the index of this entry in `references`.
    pub fn find_violations(&self, reply: &Reply, index: usize) -> Result<Violations> {
        let mut mentions = reply.iter_matches(MatchKind::Reference(index)).peekable();
        if mentions.peek().is_none() {
            return Ok(Violations::new());
        }
        let mut known = BTreeSet::new();
        self.collect_references(reply.require_fact(&self.fact)?.value(), &mut known);
        let is_known = |mention: &str| {
            let last_word = mention.rsplit([' ', '#']).next().unwrap_or_default();
            known.contains(&mention.to_lowercase()) || known.contains(&last_word.to_lowercase())
        };
        Ok(mentions
            .filter(|range| !is_known(reply.get_text(range.clone())))
            .map(|range| ("unknown_reference", range))
            .collect())
    }

    fn collect_references(&self, value: &Value, references: &mut BTreeSet<String>) {
        match (value, &self.field) {
            (Value::String(text), _) => {
                references.insert(text.to_lowercase());
            }
            (Value::Number(number), _) => {
                references.insert(number.to_string());
            }
            (Value::Array(items), _) => {
                for item in items {
                    self.collect_references(item, references);
                }
            }
            (Value::Object(fields), Some(field)) => {
                if let Some(value) = fields.get(field) {
                    self.collect_references(value, references);
                }
            }
            (Value::Object(fields), None) => {
                for (key, value) in fields {
                    references.insert(key.to_lowercase());
                    self.collect_references(value, references);
                }
            }
            _ => {}
        }
    }
}
