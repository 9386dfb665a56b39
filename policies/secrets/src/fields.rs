//! Finds secrets whose label is structural: a JSON key, a column header, an XML name, or the name
//! of a name/value pair.

use varco_sdk::Event;
use varco_sdk::fields::{Field, Relation, find_fields};

use crate::headers::scan_header_value;
use crate::names::{NameClass, Names};
use crate::scanner::Scanner;
use crate::shapes::{Vocabulary, split_words};
use crate::values::{Syntax, is_secret, repeats_label};

/// The properties of an object that hold the secret which its parent names.
const VALUE_PROPERTIES: [&str; 3] = ["value", "Value", "default"];

/// Reports the secrets in the fields of `event`.
pub fn scan_fields(scanner: &mut Scanner, names: &Names, vocabulary: &Vocabulary, event: &Event) {
    let plain = scanner.plain;
    let get_label = |field: &Field| {
        let [_, label, _] = plain.around(field.label);
        label
    };
    let is_label =
        |label: &str| VALUE_PROPERTIES.contains(&label) || names.classify(label).is_some();

    for fields in
        find_fields(event, plain, is_label).chunk_by(|left, right| left.value == right.value)
    {
        let is_value_property =
            fields.iter().any(|field| VALUE_PROPERTIES.contains(&get_label(field)));
        for field in fields {
            let [before_label, label, _] = plain.around(field.label);
            let [_, value, _] = plain.around(field.value);
            let syntax = match field.relation {
                Relation::Parent if !is_value_property => continue,
                Relation::Column | Relation::Item if !is_heading(label) => continue,
                Relation::Column if may_be_code(before_label, value) => Syntax::Prose,
                Relation::Item => Syntax::Prose,
                _ => Syntax::Quoted,
            };
            if let Some(class) = scanner.classify_label(names, label)
                && !is_bare_key(class, label)
            {
                scan_field(scanner, vocabulary, field, class, syntax);
            }
        }
    }
}

/// Whether `label` is only words, as opposed to a URL or code that contains a name.
fn is_heading(label: &str) -> bool {
    label.chars().all(|c| c.is_alphanumeric() || " _-.()*`".contains(c))
}

/// Whether a cell may be source code: lists of pairs, aligned declarations and statements that end
/// with `;` are also parsed as tables.
fn may_be_code(before_label: &str, value: &str) -> bool {
    ["(\"", "('", "`"].iter().any(|opening| before_label.ends_with(opening))
        || value.contains([' ', '_'])
}

/// Whether `label` is `key` without a qualifier, which is too ambiguous to name a secret.
fn is_bare_key(class: NameClass, label: &str) -> bool {
    class == NameClass::Key && split_words(label).len() == 1
}

fn scan_field(
    scanner: &mut Scanner,
    vocabulary: &Vocabulary,
    field: &Field,
    class: NameClass,
    syntax: Syntax,
) {
    let mut range = field.value.start..field.value.end;
    scanner.select_text(field.value.text);
    // Highlighted source code has the quotes of a string inside its element.
    if let [b'"', .., b'"'] | [b'\'', .., b'\''] = scanner.get_text(range.clone()).as_bytes() {
        range = range.start + 1..range.end - 1;
    }
    let [_, label, _] = scanner.plain.around(field.label);
    let value = scanner.get_text(range.clone());
    if matches!(class, NameClass::Authorization | NameClass::Cookie) {
        scan_header_value(scanner, vocabulary, class, range);
    } else if scanner.is_long_enough(value)
        && is_secret(vocabulary, class, syntax, value)
        && !repeats_label(label, value)
    {
        scanner.report("password", range);
    }
}
