//! What a review can find.

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub kind: Kind,
    /// A path, rule or server. Printable, as is `detail`.
    pub subject: String,
    pub detail: String,
    /// What acknowledges it, as an item of `taintfs.acknowledged`.
    pub id: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    /// Something is less protected than it should be. The check fails.
    Problem,
    Note,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Credential,
    GitDirectory,
    HardLink,
    LowServer,
    PowerfulSocket,
    UntrustedServer,
    MissingCommand,
    ExposedCommand,
    FrozenDirectory,
    MatchesNothing,
    Triggerfish,
    Unread,
}

impl Finding {
    pub(super) fn new(kind: Kind, subject: impl ToString, detail: impl ToString) -> Self {
        let is_problem = matches!(
            kind,
            Kind::Credential
                | Kind::GitDirectory
                | Kind::HardLink
                | Kind::LowServer
                | Kind::PowerfulSocket
        );
        let severity = if is_problem { Severity::Problem } else { Severity::Note };
        let (subject, name) = (subject.to_string(), serde_json::json!(kind));
        // A rule is known by its key. Its line changes with every edit above it.
        let key = subject.strip_prefix('"').and_then(|rule| rule.rsplit_once("\": "));
        let id =
            format!("{}:{}", name.as_str().unwrap_or_default(), key.map_or(&*subject, |it| it.0));
        Self { severity, kind, subject, detail: detail.to_string(), id }
    }
}

impl Kind {
    pub fn is_name(name: &str) -> bool {
        serde_json::from_value::<Self>(name.into()).is_ok()
    }

    /// A heading for findings of this kind, and what to do about them.
    pub fn advice(self) -> (&'static str, &'static str) {
        match self {
            Self::Credential => (
                "likely keys or credentials below RESTRICTED",
                "Give each a RESTRICTED rule, or move it to a RESTRICTED directory. From a shell start-up file, move only the secret, to a RESTRICTED file that it sources.",
            ),
            Self::GitDirectory => (
                "git directories with copies of higher files",
                "Reading their objects is a read of those files, so git fails under a lower ceiling. Take \
                 the files out of the index and the history, expire the reflogs and run \
                 `git gc --prune=now`. Or raise the project, or give the git directory a rule of its own.",
            ),
            Self::HardLink => (
                "hard links across levels",
                "Both names are one file. Replace one with a copy, or give them one level.",
            ),
            Self::LowServer => (
                "servers below the level of what they serve",
                "What a server returns counts as its level. Raise its classification.",
            ),
            Self::PowerfulSocket => (
                "sockets that grant the machine",
                "A session that reaches one can act outside its confinement, so no rule holds for it. Take it out of taintfs.sockets.",
            ),
            Self::UntrustedServer => (
                "servers with no level",
                "They are UNTRUSTED and never start. Give each a classification to use it.",
            ),
            Self::MissingCommand => {
                ("commands that cannot start", "Install each, or correct its entry.")
            }
            Self::ExposedCommand => (
                "shell scripts and binaries in directories that a run can write",
                "They run unconfined. Each is frozen, but not a file that it sources or starts: keep \
                 those under ~/.config or /opt.",
            ),
            Self::FrozenDirectory => (
                "directories that no session can change",
                "Code there runs unconfined. If sessions must write in one, move the script to a \
                 directory of its own.",
            ),
            Self::MatchesNothing => (
                "rules that match nothing",
                "Check the spelling. A rule for what does not exist yet covers it once it does.",
            ),
            Self::Triggerfish => (
                "rules that Triggerfish reads differently",
                "If both read this file, end each directory with /* and put the longer paths first.",
            ),
            Self::Unread => {
                ("places that were not checked", "Run the check as a user who can read them.")
            }
        }
    }
}
