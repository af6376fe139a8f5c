//! What a provider can do besides inference, and the words in a host's `features` that allow it.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature<'a> {
    WebSearch,
    WebFetch,
    Mcp,
    UrlSources,
    Files,
    CodeExecution,
    /// A server-side tool that taintfs does not know.
    Tool(&'a str),
    /// A Google Cloud project, whose owner can log the requests that name it.
    Project(&'a str),
}

impl<'a> Feature<'a> {
    /// Each feature, as the docs write it.
    pub const ALL: [Self; 8] = [
        Self::WebSearch,
        Self::WebFetch,
        Self::Mcp,
        Self::UrlSources,
        Self::Files,
        Self::CodeExecution,
        Self::Tool("NAME"),
        Self::Project("NAME"),
    ];

    pub fn parse(word: &'a str) -> Option<Self> {
        match word.split_once(':') {
            Some((_, "")) => None,
            Some(("tool", name)) => Some(Self::Tool(name)),
            Some(("project", name)) => Some(Self::Project(name)),
            _ => Self::ALL.into_iter().find(|feature| feature.to_string() == word),
        }
    }
}

impl fmt::Display for Feature<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WebSearch => f.write_str("web_search"),
            Self::WebFetch => f.write_str("web_fetch"),
            Self::Mcp => f.write_str("mcp"),
            Self::UrlSources => f.write_str("url_sources"),
            Self::Files => f.write_str("files"),
            Self::CodeExecution => f.write_str("code_execution"),
            Self::Tool(name) => write!(f, "tool:{name}"),
            Self::Project(name) => write!(f, "project:{name}"),
        }
    }
}
