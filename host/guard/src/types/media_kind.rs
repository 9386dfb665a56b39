//! The values of a gateway's `allow_unread`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A kind of binary content, which no policy can read.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum MediaKind {
    /// An image.
    Image,
    /// An audio clip.
    Audio,
    /// Any other binary content, such as a PDF.
    File,
}

impl MediaKind {
    /// The name in `allow_unread`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Image => "image",
            Self::Audio => "audio",
            Self::File => "file",
        }
    }
}

impl std::str::FromStr for MediaKind {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut kinds = [Self::Image, Self::Audio, Self::File].into_iter();
        kinds.find(|kind| kind.name() == text).ok_or("expected `image`, `audio` or `file`")
    }
}
