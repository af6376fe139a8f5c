//! The kinds of host.

use std::fmt;

/// What may be sent to a host. For all but `Any`, the gate ends TLS and judges each request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostKind {
    Any,
    Read,
    Provider(Api),
    Registry(Ecosystem),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Anthropic,
    OpenAi,
    Gemini,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ecosystem {
    Npm,
    Pypi,
    Cargo,
    Go,
    Maven,
}

impl HostKind {
    /// Each kind, as a policy writes it.
    pub const NAMED: [(&str, Self); 10] = [
        ("any", Self::Any),
        ("read", Self::Read),
        ("anthropic", Self::Provider(Api::Anthropic)),
        ("openai", Self::Provider(Api::OpenAi)),
        ("gemini", Self::Provider(Api::Gemini)),
        ("npm", Self::Registry(Ecosystem::Npm)),
        ("pypi", Self::Registry(Ecosystem::Pypi)),
        ("cargo", Self::Registry(Ecosystem::Cargo)),
        ("go", Self::Registry(Ecosystem::Go)),
        ("maven", Self::Registry(Ecosystem::Maven)),
    ];
}

impl fmt::Display for HostKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMED.iter().find(|(_, kind)| kind == self).map_or("", |(name, _)| name))
    }
}
