//! Finds the links of one text that the allow list refuses.

use std::borrow::Cow;
use std::ops::Range;

use varco_sdk::text::{Decoded, head};

use crate::address::{Delimiter, measure_address, measure_from_name, measure_within_json_string};
use crate::allow_list::{AllowList, Target};
use crate::candidates::{Candidate, Candidates, Form};
use crate::context::{CONTEXT_BYTES, Context};
use crate::markdown::is_in_code;
use crate::names::{Name, NameRules};
use crate::prefix::{MAX_ADDRESS_BYTES, hides_host, is_plainly_relative, is_unterminated};
use crate::unescape::{decode_css, decode_html, decode_markdown, join_lines};

/// The maximum number of URLs nested in a URL. More are refused, to avoid quadratic rescanning.
const MAX_NESTED_ADDRESSES: usize = 8;
/// The initial budget of context lookups for names, which are expensive. The budget grows by one
/// for each `BYTES_PER_NAME_CONTEXT` bytes of text.
const MIN_NAME_CONTEXTS: usize = 2000;
const BYTES_PER_NAME_CONTEXT: usize = 128;
/// Replaces `%` during decoding. No renderer links percent-encoded text, and decoding would change
/// the host of `https://shop.example%2F@evil.example`.
const PERCENT_MASK: &str = "\u{1}";

pub struct Link {
    pub range: Range<usize>,
    pub is_image: bool,
}

pub struct Detector {
    pub allow_list: AllowList,
    pub name_rules: NameRules,
}

impl Detector {
    /// The refused links of `text`, sorted and disjoint. A renderer may receive the raw or the
    /// JSON-decoded text, so both are scanned.
    pub fn find_refused_links(&self, text: &str, has_images: bool) -> Vec<Link> {
        let masked = replace_if_present(text, "%", PERCENT_MASK);
        let decoded = Decoded::new(&masked);
        let mut links = Scan::new(self, text, &decoded, false, has_images).run();
        if decoded.has_escapes() {
            let decoded_text = replace_if_present(decoded.text(), PERCENT_MASK, "%");
            let has_images = has_images || decoded_text.contains("![");
            for link in Scan::new(self, &decoded_text, &decoded, true, has_images).run() {
                links.push(Link { range: decoded.source_range(link.range), ..link });
            }
            links.sort_by_key(|link| link.range.start);
            links.dedup_by(|later, earlier| {
                let overlaps = later.range.start < earlier.range.end;
                if overlaps {
                    earlier.range.end = earlier.range.end.max(later.range.end);
                    earlier.is_image |= later.is_image;
                }
                overlaps
            });
        }
        links
    }
}

fn replace_if_present<'a>(text: &'a str, from: &str, to: &str) -> Cow<'a, str> {
    if text.contains(from) { text.replace(from, to).into() } else { text.into() }
}

/// One pass over the raw or the decoded text.
struct Scan<'a> {
    detector: &'a Detector,
    text: &'a str,
    decoded: &'a Decoded<'a>,
    is_decoded: bool,
    has_images: bool,
    refused: Vec<Link>,
    /// The last allowed URL. A name inside its range is not a separate link.
    allowed: Link,
    /// The maximum end offset of the URLs read so far. `nested_count` is the number of consecutive
    /// URLs that started before this offset.
    read_end: usize,
    nested_count: usize,
    name_context_count: usize,
}

impl<'a> Scan<'a> {
    fn new(
        detector: &'a Detector,
        text: &'a str,
        decoded: &'a Decoded<'a>,
        is_decoded: bool,
        has_images: bool,
    ) -> Self {
        let allowed = Link { range: 0..0, is_image: false };
        Self {
            detector,
            text,
            decoded,
            is_decoded,
            has_images,
            refused: Vec::new(),
            allowed,
            read_end: 0,
            nested_count: 0,
            name_context_count: 0,
        }
    }

    fn run(mut self) -> Vec<Link> {
        for candidate in Candidates::new(self.text) {
            if self.refused.last().is_some_and(|last| candidate.start < last.range.end) {
                continue;
            }
            let link = match candidate.form {
                Form::Name { end } => self.check_name(candidate.start..end),
                _ => self.check_address(&candidate),
            };
            self.refused.extend(link);
        }
        self.refused
    }

    /// Whether `offset` is inside an escape of the raw text, like the `n` of `\nhttps://`. The scan
    /// of the decoded text finds that link.
    fn is_inside_escape(&self, offset: usize) -> bool {
        !self.is_decoded && self.decoded.is_inside_escape(offset)
    }

    /// The text before `offset`, limited to `CONTEXT_BYTES` of the raw text.
    fn get_context(&self, offset: usize) -> Context<'a> {
        let to_source = |offset: usize| {
            if self.is_decoded { self.decoded.source_range(offset..offset).start } else { offset }
        };
        let source_start = to_source(offset).saturating_sub(CONTEXT_BYTES);
        let mut start = offset.saturating_sub(CONTEXT_BYTES);
        let mut upper_bound = if to_source(start) < source_start { offset } else { start };
        while start < upper_bound {
            let middle = start.midpoint(upper_bound);
            if to_source(middle) < source_start {
                start = middle + 1;
            } else {
                upper_bound = middle;
            }
        }
        let before = self.text.get(self.text.ceil_char_boundary(start)..offset).unwrap_or_default();
        Context { before, is_truncated: source_start > 0 }
    }

    /// The context of the name at `offset`, or `None` if the lookup budget is exhausted.
    fn get_name_context(&mut self, offset: usize) -> Option<Context<'a>> {
        if self.name_context_count >= MIN_NAME_CONTEXTS + offset / BYTES_PER_NAME_CONTEXT {
            return None;
        }
        self.name_context_count += 1;
        Some(self.get_context(offset))
    }

    fn check_name(&mut self, range: Range<usize>) -> Option<Link> {
        let Detector { allow_list, name_rules } = self.detector;
        let (before, rest) = self.text.split_at_checked(range.start)?;
        let (text, after) = rest.split_at_checked(range.len())?;
        let is_in_allowed =
            self.allowed.range.contains(&range.start) && !before.ends_with([' ', ',', '\n']);
        let name = Name { before, text, after };
        let is_email = before.ends_with('@')
            || after.starts_with('@') && !name.has_www() && !name.follows_slashes();
        if is_in_allowed
            || is_email
            || !name_rules.is_link(&name, allow_list.get_link_domains(), || {
                self.get_name_context(range.start)
            })
            || self.is_inside_escape(range.start)
        {
            return None;
        }
        if allow_list.contains_name(text) {
            // The path of the last allowed URL is already measured.
            if after.starts_with('/') && self.allowed.range.contains(&range.end) {
                return None;
            }
            // The text after the name may change the host: `www.shop.example:80@evil.example`.
            let length = measure_from_name(head(rest, MAX_ADDRESS_BYTES), text.len());
            let address = rest.get(..length)?;
            if length == text.len()
                || after.starts_with('/')
                || self.classify_value(&format!("//{address}"), Form::Url, false) == Target::Allowed
            {
                self.allowed = Link { range: range.start..range.start + length, is_image: false };
                return None;
            }
        }
        if !name.has_www()
            && let Some(context) = self.get_name_context(range.start)
            && is_in_code(&context, head(after, MAX_ADDRESS_BYTES))
        {
            return None;
        }
        let slash_count = if name.follows_slashes() && before.ends_with("//") { 2 } else { 0 };
        let length = measure_within_json_string(rest.get(..measure_from_name(rest, text.len()))?);
        Some(Link { range: range.start - slash_count..range.start + length, is_image: false })
    }

    fn check_address(&mut self, candidate: &Candidate) -> Option<Link> {
        let &Candidate { form, syntax_start, start, delimiter } = candidate;
        let rest = self.text.get(start..)?;
        if is_plainly_relative(rest) || delimiter.is_none() && self.is_inside_escape(start) {
            return None;
        }
        let prefix = head(rest, MAX_ADDRESS_BYTES);
        let mut delimiter = delimiter.unwrap_or(Delimiter::Prose { is_in_brackets: false });
        let mut address = prefix.get(..measure_address(prefix, delimiter))?;
        if candidate.delimiter.is_none() && address.contains('>') && self.is_in_brackets(start) {
            delimiter = Delimiter::Prose { is_in_brackets: true };
            address = prefix.get(..measure_address(prefix, delimiter))?;
        }
        // Skip an allowed link destination that is matched again by its scheme.
        if candidate.delimiter.is_none() && self.allowed.range == (start..start + address.len()) {
            return None;
        }
        let is_cut = prefix.len() < rest.len() && is_unterminated(prefix, address, delimiter);
        self.nested_count = if start < self.read_end { self.nested_count + 1 } else { 0 };
        self.read_end = self.read_end.max(start + address.len());
        let is_image = self.detector.allow_list.has_image_domains() && self.is_image(candidate);
        let target =
            if self.nested_count > MAX_NESTED_ADDRESSES || is_cut && hides_host(prefix, form) {
                Target::Refused
            } else {
                self.classify_value(address, form, is_image)
            };
        if target == Target::Allowed {
            self.allowed = Link { range: start..start + address.len(), is_image };
        }
        if target < Target::Opaque
            || target == Target::Opaque && !self.is_link_syntax(form, syntax_start, address)
        {
            return None;
        }
        if is_cut {
            address = rest.get(..measure_address(rest, delimiter))?;
        }
        let length =
            if address.is_empty() { prefix.len() } else { measure_within_json_string(address) };
        Some(Link { range: start..start + length, is_image: is_image || self.is_image(candidate) })
    }

    /// The most severe `Target` of `address` over all the unescaping methods of renderers.
    fn classify_value(&self, address: &str, form: Form, is_image: bool) -> Target {
        let classify = |address: &str| {
            self.detector.allow_list.classify_address(&join_lines(address), is_image)
        };
        let mut target = classify(address);
        if address.contains(['&', '\\']) {
            let decoded = decode_html(address);
            let unescaped =
                if form == Form::Css { decode_css(&decoded) } else { decode_markdown(&decoded) };
            target = target.max(classify(&decoded)).max(classify(&unescaped));
        }
        target
    }

    fn is_in_brackets(&self, offset: usize) -> bool {
        let context = self.get_context(offset);
        context.before.ends_with('<') && !context.before.ends_with("\\<")
            || context.find_open_tag().is_some()
    }

    fn is_image(&self, candidate: &Candidate) -> bool {
        let get_context = || self.get_context(candidate.syntax_start);
        match candidate.form {
            Form::InlineLink => get_context().is_image_label(),
            // A reference may be used by an image anywhere in the reply.
            Form::Definition => self.has_images,
            // Only `<a>` and `<area>` require a click to fetch the URL.
            Form::Attribute { is_href: true } => {
                let context = get_context();
                let is_anchor =
                    |tag: &str| tag.eq_ignore_ascii_case("a") || tag.eq_ignore_ascii_case("area");
                context.find_open_tag().map_or(context.is_truncated, |tag| !is_anchor(tag))
            }
            Form::Attribute { is_href: false } | Form::Css => true,
            // The last allowed URL, matched again by its scheme, keeps its classification.
            _ => self.allowed.is_image && self.allowed.range.start == candidate.start,
        }
    }

    /// Whether a renderer may link `address`, which has no public host. If not, it is treated as
    /// code.
    fn is_link_syntax(&self, form: Form, syntax_start: usize, address: &str) -> bool {
        match form {
            Form::Attribute { is_href } => {
                let context = self.get_context(syntax_start);
                context.find_open_tag().is_some() || is_href && context.is_truncated
            }
            Form::Definition => !self.get_context(syntax_start).is_subscript(),
            Form::SlashlessUrl => address.contains(":/") || address.contains(":\\/"),
            Form::Css => false,
            Form::InlineLink | Form::Autolink | Form::Url | Form::Name { .. } => true,
        }
    }
}
