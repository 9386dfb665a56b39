//! Compiles the patterns, and dispatches each match to the module for its rule.

use std::cmp::Reverse;

use varco_sdk::fields::build_stream_reach;
use varco_sdk::text::Plain;
use varco_sdk::{Event, Match, Pattern, Patterns, Result};

use crate::commands::{self, Commands};
use crate::labels::Label;
use crate::names::Names;

use crate::positions::{self, PasswordForm};
use crate::prefixed_keys::{COMPOUND_FORMATS, CompoundFormat, KeyFormats};
use crate::scanner::{Scanner, Secret};
use crate::shapes::Vocabulary;
use crate::{assignments, fields, headers, literals, private_keys, urls};

/// The least specific kinds of secret.
const GENERIC_KINDS: [&str; 2] = ["password", "token"];

/// The rule that handles a pattern's matches.
#[derive(Clone, Copy)]
enum Rule {
    CompoundKey(CompoundFormat),
    /// A match of the `regexes` setting.
    Custom,
    KeyPrefix,
    PrivateKeyBegin,
    PrivateKeyBody,
    PrivateKeyEnd,
    UrlUser,
    DsnHost,
    Bearer,
    CommandOption,
    PasswordPrefix(PasswordForm),

    PasswordPipe,
    NameStem,
}

/// Finds secrets.
pub struct Detector {
    pub patterns: Patterns,
    /// The regexes for all the text that a finding depends on.
    pub stream_reach: Vec<String>,
    /// The rule of each pattern.
    rules: Vec<Rule>,
    names: Names,
    commands: Commands,
    key_formats: KeyFormats,
    vocabulary: Vocabulary,
    min_length: usize,
}

impl Detector {
    /// Builds a detector for the `names`, `regexes` and `min_length` settings.
    pub fn new(names: &[String], regexes: &[String], min_length: usize) -> Result<Self> {
        let names = Names::new(names)?;
        let commands = Commands::load()?;
        let key_formats = KeyFormats::load()?;
        let mut rules: Vec<(Rule, String)> = vec![
            (Rule::PrivateKeyBegin, private_keys::BEGIN_REGEX.into()),
            (Rule::PrivateKeyBody, private_keys::BODY_REGEX.into()),
            (Rule::PrivateKeyEnd, private_keys::END_REGEX.into()),
            (Rule::UrlUser, urls::REGEX.into()),
            (Rule::DsnHost, urls::DSN_REGEX.into()),
            (Rule::Bearer, headers::BEARER_REGEX.into()),
            (Rule::CommandOption, commands.build_regex()),
            (Rule::PasswordPipe, commands::PIPE_REGEX.into()),
        ];
        let mut stream_reach: Vec<String> =
            [urls::REACH, headers::BEARER_REACH, commands::PIPE_REACH].map(Into::into).into();
        stream_reach.push(commands.build_reach());

        stream_reach.extend(private_keys::build_reach());
        stream_reach.extend(assignments::build_reach(&names));
        if let Some(label_regex) = names.build_regex(|_| true) {
            stream_reach.extend(build_stream_reach(&label_regex));
        }
        rules.extend(key_formats.build_regexes().map(|regex| (Rule::KeyPrefix, regex)));
        stream_reach.extend(key_formats.build_reach());
        for format in COMPOUND_FORMATS {
            rules.push((Rule::CompoundKey(format), format.regex.into()));
            stream_reach.push(format.build_reach());
        }
        for (form, regex) in positions::PREFIXES {
            rules.push((Rule::PasswordPrefix(form), regex.into()));
            stream_reach.push(format!("(?:{regex}){}", literals::REACH));
        }
        for regex in regexes {
            rules.push((Rule::Custom, regex.clone()));
            stream_reach.push(regex.clone());
        }
        rules.extend(names.build_stem_regexes().into_iter().map(|regex| (Rule::NameStem, regex)));
        let (rules, regexes): (Vec<_>, Vec<_>) = rules.into_iter().unzip();
        let patterns = Patterns::new(regexes.into_iter().map(Pattern::Regex))?;
        Ok(Self {
            patterns,
            stream_reach,
            rules,
            names,
            commands,
            key_formats,
            vocabulary: Vocabulary::load(),
            min_length,
        })
    }

    /// The secrets in `plain`, which is the decoded view of `event`, in order and disjoint.
    pub fn find_secrets(&self, event: &Event, plain: &Plain) -> Vec<Secret> {
        let mut scanner = Scanner::new(plain, self.min_length);

        for Match { pattern, span } in plain.find(&self.patterns) {
            scanner.select_text(span.text);
            if let Some(&rule) = self.rules.get(pattern) {
                self.apply_rule(&mut scanner, rule, span.start..span.end);
            }
        }
        if scanner.may_have_fields {
            fields::scan_fields(&mut scanner, &self.names, &self.vocabulary, event);
        }
        merge_overlapping(scanner.into_secrets())
    }

    fn apply_rule(&self, scanner: &mut Scanner, rule: Rule, range: std::ops::Range<usize>) {
        let vocabulary = &self.vocabulary;
        match rule {
            Rule::Custom => scanner.report("custom", range),
            Rule::CompoundKey(format) => format.scan_key(scanner, range),
            _ if range.start < scanner.get_consumed_end() => {}
            Rule::PrivateKeyBegin => private_keys::scan_key_after_marker(scanner, range),
            Rule::PrivateKeyBody => {
                private_keys::scan_key_after_marker(scanner, range.start..range.start)
            }
            Rule::PrivateKeyEnd => private_keys::scan_key_before_marker(scanner, range),
            Rule::KeyPrefix => self.key_formats.scan_key(scanner, range),
            _ if scanner.is_nested_too_deeply(range.start) => {}
            Rule::UrlUser => urls::scan_url(scanner, vocabulary, range),
            Rule::DsnHost => urls::scan_dsn(scanner, vocabulary, range.start),
            Rule::Bearer => headers::scan_bearer(scanner, vocabulary, range.end),
            Rule::CommandOption => self.commands.scan_option(scanner, vocabulary, range.start + 1),
            Rule::PasswordPrefix(form) => {
                positions::scan_password(scanner, vocabulary, range.end, form)
            }

            Rule::PasswordPipe => commands::scan_pipe(scanner, vocabulary, range),
            Rule::NameStem => {
                if let Some(label) = Label::read(scanner, range) {
                    scanner.may_have_fields =
                        scanner.may_have_fields || label.may_name_field(scanner, &self.names);
                    assignments::scan_assignment(scanner, &self.names, vocabulary, label);
                }
            }
        }
    }
}

/// Merges overlapping secrets. For identical spans, the more specific kind is kept.
fn merge_overlapping(mut secrets: Vec<Secret>) -> Vec<Secret> {
    secrets.sort_by_key(|Secret { kind, span }| {
        (span.text, span.start, Reverse(span.end), GENERIC_KINDS.contains(kind))
    });
    secrets.dedup_by(|later, first| {
        let overlaps = later.span.text == first.span.text && later.span.start < first.span.end;
        if overlaps {
            first.span.end = first.span.end.max(later.span.end);
        }
        overlaps
    });
    secrets
}
