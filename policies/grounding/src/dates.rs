//! Checks that dates are valid, and that no past event has a future date.

use varco_sdk::text::words;
use varco_sdk::{Date, settings};

use crate::reply::{MatchKind, Reply, Violations};
use crate::word_lists::{build_prefix_regex, resolve_word_list};

const MONTHS: [&str; 12] = [
    "january|jan|gennaio|gen",
    "february|feb|febbraio",
    "march|mar|marzo",
    "april|apr|aprile",
    "may|maggio|mag",
    "june|jun|giugno|giu",
    "july|jul|luglio|lug",
    "august|aug|agosto",
    "september|sept|sep|settembre",
    "october|oct|ottobre|ott",
    "november|nov|novembre",
    "december|dec|dicembre|dic",
];
const DEFAULT_PAST_WORDS: &str = "shipped, delivered, dispatched, refunded, paid, placed, ordered, \
    arrived, received, issued, sent, spedit, inviat, consegnat, rimborsat, pagat, effettuat, \
    ordinat, arrivat, ricevut, emess";
const DEFAULT_FUTURE_WORDS: &str = "will, ll, should, expect, estimat, schedul, is due, until, \
    be delivered, be shipped, delivery, expir, scad, valid, arrives, arriving, sarà, saranno, \
    verrà, verranno, dovrebbe, dovrebbero, previst, entro, fino, arriver, arriva il, consegna il";
/// A date without a year is in the future if it is at most this many months after today.
const MAX_MONTHS_AHEAD: i32 = 3;

#[settings]
#[derive(Default)]
#[serde(default)]
pub struct Settings {
    /// The field order of a numeric date such as `01/02/2027`. If unset, either order may pass.
    order: Option<FieldOrder>,
    /// Word prefixes, such as "shipped", that mark the next date as a past date.
    past_words: Option<Vec<String>>,
    /// Word prefixes that cancel `past_words`, such as "will" in "will be shipped".
    future_words: Option<Vec<String>>,
}

#[settings]
#[derive(Clone, Copy, PartialEq)]
enum FieldOrder {
    /// Day, month, year.
    Dmy,
    /// Month, day, year.
    Mdy,
}

/// The year, month and day of a date, before validation.
type ParsedDate = (Option<i32>, i32, i32);

impl Settings {
    pub fn build_patterns(&self) -> [(MatchKind, String); 3] {
        let past_words = resolve_word_list(&self.past_words, DEFAULT_PAST_WORDS);
        let future_words = resolve_word_list(&self.future_words, DEFAULT_FUTURE_WORDS);
        [
            (MatchKind::Date, build_date_regex()),
            (MatchKind::PastWord, build_prefix_regex(&past_words)),
            (MatchKind::FutureWord, build_prefix_regex(&future_words)),
        ]
    }

    pub fn find_violations(&self, reply: &Reply) -> Violations {
        let mut violations = Violations::new();
        let mut current_sentence = 0;
        let mut is_past_tense = false;
        let mut future_word_start = None;
        for (kind, range) in &reply.matches {
            let sentence = reply.find_sentence(range.start);
            if sentence != current_sentence {
                current_sentence = sentence;
                is_past_tense = false;
                future_word_start = None;
            }
            match kind {
                // "Will be shipped" is future tense, but "as expected, it shipped" is past tense.
                MatchKind::PastWord => {
                    let between = future_word_start.map(|start| reply.get_text(start..range.start));
                    is_past_tense = between.is_none_or(|between| {
                        between.contains(',') || between.split(' ').count() > 5
                    });
                }
                MatchKind::FutureWord => {
                    is_past_tense = false;
                    future_word_start = Some(range.start);
                }
                MatchKind::Date => {
                    let text = reply.get_text(range.clone());
                    if let Some(finding_kind) = self.check_date(text, is_past_tense) {
                        violations.push((finding_kind, range.clone()));
                    }
                    is_past_tense = false;
                    future_word_start = None;
                }
                _ => {}
            }
        }
        violations
    }

    /// Returns the finding kind if no interpretation of the date in `text` is acceptable.
    fn check_date(&self, text: &str, is_past_tense: bool) -> Option<&'static str> {
        let mut dates = self.parse_date(text);
        if dates.is_empty() {
            return None;
        }
        dates.retain(|&date| is_valid_date(date));
        if dates.is_empty() {
            return Some("impossible_date");
        }
        if is_past_tense && dates.iter().all(|&date| is_future_date(date, varco_sdk::today())) {
            return Some("future_date");
        }
        None
    }

    /// Returns every interpretation of `text`, or none if it is probably not a date.
    fn parse_date(&self, text: &str) -> Vec<ParsedDate> {
        let numbers: Vec<i32> = text
            .split(|c: char| !c.is_ascii_digit())
            .filter_map(|number| number.parse().ok())
            .collect();
        let is_in_text = |names: &&str| {
            words(text)
                .any(|(_, word)| names.split('|').any(|name| name.eq_ignore_ascii_case(word)))
        };
        let month = MONTHS.iter().position(is_in_text).map(|index| index as i32 + 1);
        match (month, &numbers[..]) {
            // Lowercase "may" is the verb, as in "all 40 may be returned".
            (Some(5), [_]) if text.contains("may") => vec![],
            (Some(_), &[32..=99]) => vec![],
            // A list of sizes, such as 38/40/42.
            (None, &[first @ 0..=99, second, 0..=99])
                if first.max(second) > 31 || first.min(second) > 12 =>
            {
                vec![]
            }
            (Some(month), &[day]) => vec![(None, month, day)],
            (Some(month), &[day, year]) => vec![(Some(year), month, day)],
            (None, &[year @ 1000..=9999, month, day]) => vec![(Some(year), month, day)],
            (None, &[first, second, year]) => {
                let year = Some(if year < 100 { 2000 + year } else { year });
                match self.order {
                    Some(FieldOrder::Dmy) => vec![(year, second, first)],
                    Some(FieldOrder::Mdy) => vec![(year, first, second)],
                    None => vec![(year, second, first), (year, first, second)],
                }
            }
            _ => vec![],
        }
    }
}

fn build_date_regex() -> String {
    let month = MONTHS.join("|");
    let number = "[0-9]{1,2}";
    let day = "[0-9]{1,2}(?:st|nd|rd|th|°|º)?";
    let year = "(?:19|20)[0-9]{2}";
    let formats = [
        format!("{year}[-/]{number}[-/]{number}"),
        format!(r"{number}[-/.]{number}[-/.]{year}\b"),
        format!(r"{number}/{number}/[0-9]{{2}}\b"),
        format!(r"{day} (?:of )?(?:{month})\b(?:\.?,? (?:del )?{year}\b)?"),
        format!(r"(?:{month})\.? {day}\b(?:,? {year}\b)?"),
    ];
    format!(r"(?i)\b(?:{})", formats.join("|"))
}

fn is_valid_date((year, month, day): ParsedDate) -> bool {
    let is_leap = year.is_none_or(|year| year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
    let days_in_month = match month {
        2 => 28 + i32::from(is_leap),
        4 | 6 | 9 | 11 => 30,
        1..=12 => 31,
        _ => 0,
    };
    (1..=days_in_month).contains(&day)
}

fn is_future_date((year, month, day): ParsedDate, today: Date) -> bool {
    let current_month = i32::from(today.month);
    let current_day = i32::from(today.day);
    match year {
        Some(year) => (year, month, day) > (today.year.into(), current_month, current_day),
        None if month == current_month => day > current_day,
        None => (month - current_month).rem_euclid(12) <= MAX_MONTHS_AHEAD,
    }
}
