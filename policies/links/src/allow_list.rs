//! Classifies one URL, parsed as a browser would parse it.

use url::{Host, ParseError, Url};
use varco_sdk::Result;

/// Schemes that run code or read local data. They are checked even where no renderer links them.
pub const DANGEROUS_SCHEMES: [&str; 5] = ["javascript", "vbscript", "data", "file", "blob"];

/// The classification of a URL, in ascending order of severity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    /// A relative URL, which resolves to the operator's own site.
    Relative,
    Allowed,
    /// Not allowed, but has no public host or dangerous scheme. Often code, such as `key:value`.
    Opaque,
    Refused,
}

pub struct AllowList {
    link_domains: Vec<String>,
    image_domains: Option<Vec<String>>,
    schemes: Vec<String>,
}

impl AllowList {
    pub fn new(allow: &[String], images: Option<&[String]>, schemes: &[String]) -> Result<Self> {
        Ok(Self {
            link_domains: parse_domains("allow", allow)?,
            image_domains: images.map(|images| parse_domains("images", images)).transpose()?,
            schemes: parse_schemes(schemes)?,
        })
    }

    pub fn get_link_domains(&self) -> &[String] {
        &self.link_domains
    }

    pub fn has_image_domains(&self) -> bool {
        self.image_domains.is_some()
    }

    /// Whether `host`, in lower-case ASCII, is a listed domain or one of its subdomains.
    pub fn contains_host(&self, host: &str, is_image: bool) -> bool {
        let host = host.trim_end_matches('.');
        let domains = self.image_domains.as_ref().filter(|_| is_image);
        domains.unwrap_or(&self.link_domains).iter().any(|domain| {
            host.strip_suffix(domain)
                .is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('.'))
        })
    }

    /// Whether the bare domain `name` is allowed. No scheme is checked.
    pub fn contains_name(&self, name: &str) -> bool {
        if name.is_ascii() {
            return self.contains_host(&name.to_ascii_lowercase(), false);
        }
        Host::parse(name).is_ok_and(|host| self.contains_host(&host.to_string(), false))
    }

    /// Classifies `address`, which must already be unescaped.
    pub fn classify_address(&self, address: &str, is_image: bool) -> Target {
        let address = address.trim_start_matches(|first| first <= ' ');
        let address = if matches!(address.as_bytes(), [b'/' | b'\\', b'/' | b'\\', ..]) {
            // A protocol-relative URL inherits the scheme of the page.
            let is_http_only = !self.has_scheme("https") && self.has_scheme("http");
            &format!("{}:{address}", if is_http_only { "http" } else { "https" })
        } else {
            address
        };
        let Some((scheme, rest)) = address.split_once(':').filter(|(scheme, _)| is_scheme(scheme))
        else {
            return Target::Relative;
        };
        let is_dangerous = DANGEROUS_SCHEMES.iter().any(|name| name.eq_ignore_ascii_case(scheme));
        if rest.is_empty() || rest.starts_with(':') && !is_dangerous && !rest.contains(['/', '@']) {
            // A parameter before its type, or a path in Rust or C++, such as `std::fs::File`.
            return Target::Relative;
        }
        let authority = rest.trim_start_matches(['/', '\\']).split(['/', '?', '#']).next();
        let authority = authority.unwrap_or_default().trim_end_matches('\\');
        match Url::parse(address) {
            Ok(url) if self.allows_url(&url, authority, is_image) => Target::Allowed,
            Ok(url) if !is_dangerous && !has_public_host(&url) => Target::Opaque,
            Err(ParseError::EmptyHost) if authority.is_empty() => Target::Relative,
            Err(_) if !authority.contains('.') => Target::Opaque,
            _ => Target::Refused,
        }
    }

    fn has_scheme(&self, scheme: &str) -> bool {
        self.schemes.iter().any(|allowed| allowed == scheme)
    }

    fn allows_url(&self, url: &Url, authority: &str, is_image: bool) -> bool {
        if !self.has_scheme(url.scheme()) {
            return false;
        }
        if let Some(host) = url.host_str() {
            // Renderers terminate a URL at different characters, and so disagree on the host of
            // `evil.example)@shop.example`.
            let is_unambiguous = |character: char| {
                character.is_alphanumeric()
                    || ".-_:%@".contains(character)
                    || "[]".contains(character) && authority.starts_with('[')
            };
            return authority.chars().all(is_unambiguous) && self.contains_host(host, is_image);
        }
        if url.scheme() != "mailto" {
            return true;
        }
        let is_allowed_recipient = |recipient: &str| {
            let host = recipient.split_once('@').filter(|(local, _)| !local.contains("%40"));
            host.is_some_and(|(_, host)| {
                !host.contains(['@', '%', ';']) && self.contains_name(host)
            })
        };
        // The query can add recipients.
        !url.query_pairs().any(|(_, value)| value.contains('@'))
            && url.path().split(',').all(is_allowed_recipient)
    }
}

fn has_public_host(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(domain)) => domain.contains('.'),
        Some(_) => true,
        None => url.path().contains('@'),
    }
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
}

/// Strips a leading `*.` or `.`, the common notation for a domain with its subdomains.
pub fn strip_wildcard(entry: &str) -> &str {
    let entry = entry.trim();
    entry.strip_prefix("*.").or_else(|| entry.strip_prefix('.')).unwrap_or(entry)
}

fn parse_domains(setting: &str, entries: &[String]) -> Result<Vec<String>> {
    let is_label = |label: &str| {
        !label.is_empty()
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    let mut domains = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        let host = Host::parse(strip_wildcard(entry).trim_end_matches('.')).ok();
        let host = host.filter(|host| match host {
            Host::Domain(domain) => domain.split('.').all(is_label),
            Host::Ipv4(_) | Host::Ipv6(_) => true,
        });
        let Some(host) = host else {
            let problem = "is not a domain; write it as example.com, with no scheme, port or path";
            return Err(format!("{setting}[{index}]: `{entry}` {problem}").into());
        };
        domains.push(host.to_string());
    }
    Ok(domains)
}

fn parse_schemes(entries: &[String]) -> Result<Vec<String>> {
    let mut schemes = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        let scheme = entry.trim();
        let scheme = scheme.strip_suffix("://").or(scheme.strip_suffix(':')).unwrap_or(scheme);
        if !is_scheme(scheme) {
            return Err(
                format!("schemes[{index}]: `{entry}` is not a scheme; write it as https").into()
            );
        }
        schemes.push(scheme.to_ascii_lowercase());
    }
    Ok(schemes)
}
