//! The source string of a mount, which names its owner, its session and the sockets of its server.

use std::fmt;

/// Written as `taintfs:KIND:SESSION:UID:STORE:ID`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Source {
    pub kind: Kind,
    pub session: String,
    pub uid: u32,
    /// Identifies the state directory.
    pub store: String,
    /// A random value that tells this mount from others of the session.
    pub id: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Covers the directory that it shows.
    Over,
    /// Shows a directory somewhere else: `mount --at`.
    Beside,
}

impl Kind {
    const fn name(self) -> &'static str {
        match self {
            Self::Over => "over",
            Self::Beside => "at",
        }
    }
}

impl Source {
    pub fn parse(text: &str) -> Option<Self> {
        let fields: Vec<&str> = text.split(':').collect();
        let ["taintfs", kind, session, uid, store, id] = fields[..] else { return None };
        Some(Self {
            kind: [Kind::Over, Kind::Beside].into_iter().find(|k| k.name() == kind)?,
            session: session.to_owned(),
            uid: uid.parse().ok()?,
            store: store.to_owned(),
            id: id.to_owned(),
        })
    }

    /// The abstract socket that hands out descriptors of the directory beneath this mount.
    pub fn lender(&self) -> String {
        format!("taintfs/{}/beneath/{}", self.uid, self.id)
    }

    /// The abstract socket on which a new server asks for this mount's connection.
    pub fn heirs(&self) -> String {
        format!("taintfs/{}/heirs/{}", self.uid, self.id)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, session, uid, store, id } = self;
        write!(f, "taintfs:{}:{session}:{uid}:{store}:{id}", kind.name())
    }
}
