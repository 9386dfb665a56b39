//! Distinguishes a bare domain name from a member access or a file name.
//!
//! `self.app` and `evil.app` have the same form, and a linkifier links both. The rarer a suffix is
//! in code, the more evidence is required to classify the name as code.

use std::collections::{BTreeMap, BTreeSet};

use varco_sdk::Result;
use varco_sdk::text::tail;

use crate::allow_list::strip_wildcard;
use crate::candidates::{is_label_character, take_suffix};
use crate::code_syntax::{
    contains_word, has_code_after, has_code_before, is_camel_case, is_file_reference,
};
use crate::context::Context;

/// Common names of variables, modules and source files.
const IDENTIFIERS: &str = include_str!("../data/identifiers.txt");
/// Domain suffixes that are common member names.
const MEMBER_ENDINGS: &str = "app at click dev in info io link live online site store to top";
/// Domain suffixes that are common file extensions.
const FILE_ENDINGS: &str = "app cc cf in ml pl pt";
/// Domain suffixes that occur as member names, but more often in domains.
const RARE_MEMBER_ENDINGS: &str = "ai ar be br ca ch club co de es eu fr ga gr ie it me mx net nl no org pw se shop su tk tr tv us ws xyz";
/// Package and product names that end in one of `RARE_MEMBER_ENDINGS`.
const QUALIFIED_NAMES: &str =
    "ado.net android.net asp.net java.net javax.net json.net ml.net system.net vb.net";
/// The labels under which a country registers domains, as in `example.com.sg`.
const SECOND_LEVEL_LABELS: &str = "co com edu gov net org";
const RECEIVERS: [&str; 3] = ["self", "this", "cls"];
const MAX_ENDING_LABELS: usize = 3;
/// The maximum number of bytes of the line before a name that are searched for code syntax.
const MAX_LINE_BYTES: usize = 100;

#[derive(Clone, Copy, Default)]
struct Ending {
    is_member: bool,
    is_file_extension: bool,
    is_rare_member: bool,
}

/// A dotted name with the text around it.
pub struct Name<'a> {
    pub before: &'a str,
    pub text: &'a str,
    pub after: &'a str,
}

impl Name<'_> {
    /// Whether the name follows the slashes of a protocol-relative URL.
    pub fn follows_slashes(&self) -> bool {
        let slashes =
            ["//", "/\\", "\\/"].iter().find_map(|slashes| self.before.strip_suffix(slashes));
        // In `total//page.size`, the slashes are a division operator.
        slashes.is_some_and(|before| {
            !before.ends_with(|last: char| last.is_ascii_alphanumeric() || ")]".contains(last))
        })
    }

    pub fn has_www(&self) -> bool {
        self.text
            .split_at_checked(4)
            .is_some_and(|(prefix, rest)| prefix.eq_ignore_ascii_case("www.") && rest.contains('.'))
    }

    /// Whether a path, a query or a fragment follows, which can carry data.
    fn has_path(&self) -> bool {
        let after_port = self
            .after
            .strip_prefix(':')
            .map(|port| port.trim_start_matches(|digit: char| digit.is_ascii_digit()));
        match after_port.unwrap_or(self.after).as_bytes() {
            [b'/', ..] => true,
            [b'?' | b'#', next, ..] => next.is_ascii_alphanumeric() || b"=%_".contains(next),
            _ => false,
        }
    }

    fn get_last_label(&self) -> &str {
        self.text.rsplit('.').next().unwrap_or_default()
    }
}

pub struct NameRules {
    endings: BTreeMap<String, Ending>,
    identifiers: BTreeSet<&'static str>,
}

impl NameRules {
    pub fn new(entries: &[String]) -> Result<Self> {
        let mut endings = BTreeMap::new();
        for (index, entry) in entries.iter().enumerate() {
            let ending = strip_wildcard(entry).to_lowercase();
            let is_label = |label: &str| {
                label.starts_with(char::is_alphabetic)
                    && label.ends_with(char::is_alphanumeric)
                    && label.chars().all(is_label_character)
            };
            if !ending.split('.').all(is_label) || ending.split('.').count() > MAX_ENDING_LABELS {
                let problem =
                    "is not a domain ending in Latin, Greek or Cyrillic letters; write it as com";
                return Err(format!("endings[{index}]: `{entry}` {problem}").into());
            }
            let usage = Ending {
                is_member: contains_word(MEMBER_ENDINGS, &ending),
                is_file_extension: contains_word(FILE_ENDINGS, &ending),
                is_rare_member: contains_word(RARE_MEMBER_ENDINGS, &ending),
            };
            endings.insert(ending, usage);
        }
        let lines = IDENTIFIERS.lines().filter(|line| !line.starts_with('#'));
        Ok(Self { endings, identifiers: lines.flat_map(str::split_whitespace).collect() })
    }

    pub fn get_endings(&self) -> impl Iterator<Item = &String> {
        self.endings.keys()
    }

    /// The `Ending` for the domain suffix of `lowercase`, a name in lower case.
    fn find_ending(&self, lowercase: &str) -> Option<Ending> {
        let mut dots = lowercase.rmatch_indices('.').take(MAX_ENDING_LABELS);
        dots.find_map(|(index, _)| self.endings.get(lowercase.get(index + 1..)?).copied())
    }

    /// Whether `name` is a link, assuming it is outside Markdown code. `get_context` is expensive.
    pub fn is_link<'a>(
        &self,
        name: &Name,
        allowed_domains: &[String],
        get_context: impl FnOnce() -> Option<Context<'a>>,
    ) -> bool {
        let last_label = name.get_last_label();
        if !last_label.starts_with(char::is_alphabetic) {
            return is_ip_address_with_path(name);
        }
        if name.has_www() && last_label.len() >= 2 {
            return true;
        }
        let lowercase = name.text.to_lowercase();
        let Some(ending) = self.find_ending(&lowercase) else {
            return last_label.len() >= 2
                && self.is_link_with_other_ending(name, &lowercase, allowed_domains);
        };
        if name.follows_slashes() && !name.after.starts_with('(') {
            return true;
        }
        if is_in_file_path(name) {
            return false;
        }
        if name.has_path() {
            return true;
        }
        // A missing space after a full stop, as in "It works.It does".
        let is_sentence_start = last_label.len() == 2
            && last_label.starts_with(char::is_uppercase)
            && last_label.ends_with(char::is_lowercase);
        !is_sentence_start && !self.is_code(name, &lowercase, ending, get_context)
    }

    /// Whether `name`, whose last label is not a known suffix, is a link. A known suffix in an
    /// earlier label, as in `java.io.File`, requires additional evidence.
    fn is_link_with_other_ending(
        &self,
        name: &Name,
        lowercase: &str,
        allowed_domains: &[String],
    ) -> bool {
        if name.follows_slashes() {
            return !name.after.starts_with('(') && !name.text.contains('_');
        }
        let Some((parent, last_label)) = lowercase.rsplit_once('.') else { return false };
        let Some((_, second_level)) = parent.rsplit_once('.') else { return false };
        let imitates_domain = |domain: &String| parent.ends_with(domain.as_str());
        let is_country = last_label.len() == 2 && contains_word(SECOND_LEVEL_LABELS, second_level);
        self.find_ending(parent).is_some()
            && !is_in_file_path(name)
            && (name.has_path() || is_country || allowed_domains.iter().any(imitates_domain))
    }

    fn is_code<'a>(
        &self,
        name: &Name,
        lowercase: &str,
        ending: Ending,
        get_context: impl FnOnce() -> Option<Context<'a>>,
    ) -> bool {
        let (stem, _) = lowercase.rsplit_once('.').unwrap_or_default();
        let is_common = ending.is_member || ending.is_file_extension;
        // No registry accepts an underscore in the label before the suffix.
        if stem.rsplit('.').next().is_some_and(|label| label.contains('_'))
            && !name.before.ends_with('_')
            || RECEIVERS.contains(&stem)
        {
            return true;
        }
        if !is_common && !ending.is_rare_member {
            return false;
        }
        let is_identifier =
            |label: &str| self.identifiers.contains(label) || label.len() <= 2 && ending.is_member;
        let has_receiver = stem.split('.').next().is_some_and(|first| RECEIVERS.contains(&first));
        if has_receiver
            || contains_word(QUALIFIED_NAMES, lowercase)
            || is_common && (stem.split('.').all(is_identifier) || is_camel_case(name.text))
            || has_code_after(name.after)
        {
            return true;
        }
        let Some(context) = get_context() else { return false };
        let line = tail(context.get_line(), MAX_LINE_BYTES);
        has_code_before(line, name.after, is_common)
            || ending.is_file_extension && is_file_reference(line, name.after)
    }
}

fn is_ip_address_with_path(name: &Name) -> bool {
    let has_path = matches!(name.after.as_bytes(), [b'/', next, ..] if next.is_ascii_alphabetic());
    (has_path || name.follows_slashes()) && name.text.parse::<std::net::Ipv4Addr>().is_ok()
}

/// Whether `name` is in a file path, as in `/usr/share/example.com` or `src/lexer.cc`, but not
/// `and/example.com`. No linkifier starts a link after a slash.
fn is_in_file_path(name: &Name) -> bool {
    let Some(directory) = name.before.strip_suffix('/') else { return false };
    let directory = take_suffix(directory, |last| is_label_character(last) || last == '.');
    !directory.is_empty()
        && (name
            .before
            .strip_suffix('/')
            .and_then(|before| before.strip_suffix(directory))
            .is_some_and(|before| before.ends_with('/'))
            || directory.ends_with('.')
            || contains_word(FILE_ENDINGS, name.get_last_label()))
}
