//! The address of an artifact.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use reqwest::Url;
use varco::registry::REFERENCE_PREFIX;

use crate::artifact::{DIGEST_PREFIX, validate_digest};

const SYNTAX: &str = "expected oci://HOST/NAME:TAG or oci://HOST/NAME@sha256:DIGEST, with NAME in \
                      lower case";

/// `oci://HOST/NAME:TAG` or `oci://HOST/NAME@sha256:DIGEST`. The default tag is `latest`, and a
/// digest takes precedence over a tag.
#[derive(Clone, Debug)]
pub struct Reference {
    host: String,
    name: String,
    /// A tag or a digest.
    version: String,
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parts = text.strip_prefix(REFERENCE_PREFIX).and_then(|rest| rest.split_once('/'));
        let (host, path) = parts.context(SYNTAX)?;
        ensure!(!host.contains('@'), "a reference has no credentials; use `docker login`");
        ensure!(parse_hostname(host).is_some() && path.is_ascii(), SYNTAX);
        // The library would replace a host that has no dot, such as `registry`, with Docker Hub.
        let parsed: oci_client::Reference =
            format!("localhost/{path}").parse().ok().context(SYNTAX)?;
        if let Some(digest) = parsed.digest() {
            validate_digest(digest)?;
        }
        let version = parsed.digest().or(parsed.tag()).context(SYNTAX)?;
        Ok(Self { host: host.into(), name: parsed.repository().into(), version: version.into() })
    }
}

impl Reference {
    /// The repository's name, without the host.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns a reference to another tag or digest of the same repository.
    ///
    /// # Errors
    ///
    /// Returns an error if `version` is neither a valid tag nor a valid digest.
    pub fn with_version(&self, version: &str) -> Result<Self> {
        Self { version: version.into(), ..self.clone() }.to_string().parse()
    }

    pub(crate) fn host(&self) -> &str {
        &self.host
    }

    pub(crate) fn version(&self) -> &str {
        &self.version
    }

    /// Returns `None` for a reference by digest.
    pub(crate) fn tag(&self) -> Option<&str> {
        Some(self.version()).filter(|version| !version.starts_with(DIGEST_PREFIX))
    }

    pub(crate) fn require_tag(&self) -> Result<&str> {
        self.tag().context("cannot push to a digest; use oci://HOST/NAME:TAG")
    }

    pub(crate) fn get_hostname(&self) -> String {
        parse_hostname(&self.host).unwrap_or_default()
    }

    pub(crate) fn is_loopback(&self) -> bool {
        let hostname = self.get_hostname();
        hostname == "localhost" || hostname.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    pub(crate) fn to_client_reference(&self, tag: &str) -> oci_client::Reference {
        oci_client::Reference::with_tag(self.host.clone(), self.name.clone(), tag.into())
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, name, version } = self;
        let separator = if self.tag().is_some() { ':' } else { '@' };
        write!(formatter, "{REFERENCE_PREFIX}{host}/{name}{separator}{version}")
    }
}

/// Returns `host` without its port and brackets, or `None` if it is not a valid authority.
fn parse_hostname(host: &str) -> Option<String> {
    if !host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:[]".contains(&byte)) {
        return None;
    }
    let url = Url::parse(&format!("https://{host}")).ok()?;
    Some(url.host_str()?.trim_matches(['[', ']']).into())
}
