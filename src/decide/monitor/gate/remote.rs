//! The rules for git remotes: which entry a URL means, and what may pass to and from it.

use serde::{Deserialize, Serialize};

use super::spelling::Spellings;
use super::{Flow, Outlet, Target};
use crate::decide::label::Label;
use crate::decide::monitor::{Cause, Objection, Reason, Subject, Verdict};
use crate::decide::policy::{Policy, Remote, RemoteUrl};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Service {
    Fetch,
    Push,
}

impl Service {
    /// Its name in the log.
    pub const fn operation(self) -> &'static str {
        match self {
            Self::Fetch => "fetch",
            Self::Push => "push",
        }
    }

    /// The program that serves it.
    pub const fn program(self) -> &'static str {
        match self {
            Self::Fetch => "git-upload-pack",
            Self::Push => "git-receive-pack",
        }
    }

    pub fn of_program(name: &str) -> Option<Self> {
        [Self::Fetch, Self::Push].into_iter().find(|service| service.program() == name)
    }

    /// What it is judged as. A push reads too, since the remote first lists its refs. A fetch tells the
    /// remote what the session has and wants, so one from a lower remote only receives, from a mirror.
    pub fn flow(self, taint: Label, remote: &Remote) -> Flow {
        if self == Self::Fetch && !taint.flows_to(remote.label) {
            Flow::Receive
        } else {
            Flow::Call
        }
    }
}

/// The entry that the owner's git would reach by `url`. Of several, the one that is spelled most alike.
pub fn find<'p>(
    policy: &'p Policy,
    spellings: &Spellings,
    url: &str,
    service: Service,
) -> Option<&'p Remote> {
    let is_push = service == Service::Push;
    let rewritten = |url: &str| spellings.rewrite(url, is_push).parse::<RemoteUrl>().ok();
    let by_alias = |url: &RemoteUrl| {
        let real = spellings.resolve(url);
        policy.gates().remotes.iter().find(|remote| {
            rewritten(&remote.written)
                .is_some_and(|listed| spellings.resolve(&listed).is_same_repository(&real))
        })
    };
    // The session's git has rewritten it already, if it may read the owner's configuration.
    let mut readings = [rewritten(url), url.parse().ok()].into_iter().flatten();
    readings.find_map(|url| policy.remote(&url).or_else(|| by_alias(&url)))
}

/// Refuses a remote that the owner's rewrites and aliases lead to a denied host, or to the repository of
/// an entry with another label.
pub fn follow(
    policy: &Policy,
    spellings: &Spellings,
    remote: &Remote,
    service: Service,
) -> Verdict {
    let readings = |remote: &Remote, is_push| {
        let rewritten = spellings.rewrite(&remote.written, is_push).parse::<RemoteUrl>().ok();
        rewritten.into_iter().flat_map(|url| [spellings.resolve(&url), url])
    };
    let label = in_force(policy, remote)?.label;
    let reached: Vec<_> = readings(remote, service == Service::Push).collect();
    reached.iter().try_for_each(|url| require_not_denied(policy, remote, url))?;
    let is_reached = |other: &&Remote| {
        let mut urls = readings(other, false).chain([spellings.resolve(&other.url)]);
        urls.any(|url| reached.iter().any(|it| it.is_same_repository(&url)))
    };
    match policy.gates().remotes.iter().filter(|other| other.label != label).find(is_reached) {
        Some(Remote { url, label, .. }) => Err(forbidden(
            remote,
            &format!(
                "by the owner's insteadOf, pushInsteadOf or ssh alias it is {url}, which is {label}"
            ),
        )),
        None => Ok(()),
    }
}

fn forbidden(remote: &Remote, rule: &str) -> Objection {
    let (object, label) = (remote.url.to_string(), remote.label);
    Objection::Deny(Reason::Forbidden, Cause { object, label, rule: rule.to_owned() })
}

fn in_force<'p>(policy: &'p Policy, remote: &Remote) -> Result<&'p Remote, Objection> {
    let now = policy.gates().remotes.iter().find(|now| now.written == remote.written);
    now.ok_or_else(|| forbidden(remote, "no longer in taintfs.remotes"))
}

/// `url` is a way to `remote`. A forge's second name for ssh is denied with its first.
fn require_not_denied(policy: &Policy, remote: &Remote, url: &RemoteUrl) -> Verdict {
    let (hosts, port) = ([&url.repository().0, &url.host], url.port_or_usual());
    let mut denylist = policy.gates().denylist.iter();
    let entry = denylist.find(|entry| hosts.iter().any(|host| entry.matches(host, port)));
    entry.map_or(Ok(()), |entry| Err(forbidden(remote, &entry.rule)))
}

impl Subject {
    /// `remote` was listed when the transfer began. It is judged by its entry in `policy`.
    pub fn cross_remote(self, policy: &Policy, remote: &Remote, flow: Flow) -> Verdict {
        require_not_denied(policy, remote, &remote.url)?;
        let now = in_force(policy, remote)?;
        let cause = || Cause {
            object: remote.url.to_string(),
            label: now.label,
            rule: now.rule.to_string(),
        };
        if flow != Flow::Receive {
            self.write(now.label, cause)?;
        }
        self.read(now.label, cause)
    }

    /// Whether the proxy would let git reach the host of an unlisted remote. Asking before git connects
    /// gives a refusal that names the repository.
    pub fn reach_unlisted(self, policy: &Policy, spellings: &Spellings, url: &str) -> Verdict {
        let Ok(given) = url.parse::<RemoteUrl>() else { return Ok(()) };
        let reach = |url: &RemoteUrl| {
            let (name, port) = (&url.host, url.port_or_usual());
            // It may be a server in the run itself.
            if Target::new(name, port).is_ok_and(|target| target.is_loopback()) {
                return Ok(());
            }
            let host = policy.host(name, port);
            let outlet = Outlet {
                operation: "",
                target: &given.to_string(),
                level: host.level,
                is_shared: policy.is_shared_host(name, port),
                rule: &format!("not in taintfs.remotes, so its host counts; {}", host.rule),
            };
            self.cross(Flow::Send, &outlet)
        };
        reach(&spellings.resolve(&given)).or_else(|_| reach(&given))
    }
}

/// Whether a session at `label` could push to `url` through the gate, with the owner's git going to the
/// same place. `None` if the policy's remotes do not say, and the host decides.
pub fn accepts_push(policy: &Policy, subject: Subject, url: &RemoteUrl) -> Option<bool> {
    let remote = policy.remote(url)?;
    let verdict = subject.cross_remote(policy, remote, Flow::Call);
    if matches!(verdict, Err(Objection::Deny(..))) {
        return Some(false);
    }
    url.leads_to(&remote.url).then_some(true)
}

#[cfg(test)]
mod tests {
    use super::super::spelling::{Rewrite, SshHost};
    use super::*;
    use crate::decide::label::Ceiling;
    use crate::decide::level::Level;
    use crate::decide::policy::HostPattern;

    const APP: &str = "git@forge.example:acme/app.git";
    const LIB: &str = "https://forge.example/oss/lib";

    fn policy_with(remotes: &[(&str, &str)], denied: &str) -> Policy {
        let mut builder = Policy::builder(Level::Internal, "/home/u");
        builder.gates().denylist.push(HostPattern::new(denied, None, "denied".into()));
        for (written, label) in remotes {
            let (url, label) = (written.parse().unwrap(), label.parse().unwrap());
            builder.add_remote(Remote { written: (*written).into(), url, label, rule: "".into() });
        }
        builder.build()
    }

    fn policy() -> Policy {
        policy_with(&[(APP, "CONFIDENTIAL{acme}"), (LIB, "PUBLIC")], "bad.example")
    }

    fn at(taint: &str) -> Subject {
        Subject { taint: taint.parse().unwrap(), ceiling: Ceiling::NONE }
    }

    fn outcome(verdict: Verdict) -> String {
        match verdict {
            Err(Objection::Raise(cause)) => cause.label.to_string(),
            Err(Objection::Deny(reason, _)) => format!("{reason:?}"),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn a_remote_is_written_and_read_at_its_label() {
        let policy = policy();
        for (taint, url, service, expected) in [
            ("CONFIDENTIAL{acme}", APP, Service::Push, "Ok(())"),
            ("PUBLIC", APP, Service::Push, "CONFIDENTIAL{acme}"),
            ("PUBLIC", APP, Service::Fetch, "CONFIDENTIAL{acme}"),
            ("CONFIDENTIAL{beta}", APP, Service::Push, "LeavesCompartment"),
            ("CONFIDENTIAL{beta}", APP, Service::Fetch, "CONFIDENTIAL{acme}"),
            ("INTERNAL", LIB, Service::Push, "WriteDown"),
            ("INTERNAL", LIB, Service::Fetch, "Ok(())"),
        ] {
            let (subject, remote) = (at(taint), policy.remote(&url.parse().unwrap()).unwrap());
            let verdict =
                subject.cross_remote(&policy, remote, service.flow(subject.taint, remote));
            assert_eq!(outcome(verdict), expected, "{taint} {url} {service:?}");
        }
    }

    #[test]
    fn only_a_fetch_from_a_lower_remote_sends_it_nothing() {
        let policy = policy();
        let flow = |program, taint| {
            let service = Service::of_program(program)?;
            Some(service.flow(at(taint).taint, &policy.gates().remotes[1]))
        };
        assert_eq!(flow("git-upload-pack", "PUBLIC"), Some(Flow::Call));
        assert_eq!(flow("git-upload-pack", "INTERNAL"), Some(Flow::Receive));
        assert_eq!(flow("git-receive-pack", "INTERNAL"), Some(Flow::Call));
        assert_eq!(flow("git-upload-archive", "PUBLIC"), None);
    }

    #[test]
    fn a_transfer_follows_the_policy_in_force() {
        let began = policy();
        let cross = |now: Policy| {
            outcome(at("INTERNAL").cross_remote(&now, &began.gates().remotes[0], Flow::Call))
        };
        assert_eq!(cross(policy_with(&[(APP, "INTERNAL")], "x")), "Ok(())");
        assert_eq!(cross(policy_with(&[(APP, "PUBLIC")], "x")), "WriteDown");
        assert_eq!(cross(policy_with(&[], "x")), "Forbidden");
        assert_eq!(cross(policy_with(&[(APP, "INTERNAL")], "*.example")), "Forbidden");
    }

    #[test]
    fn the_owners_rewrites_and_aliases_lead_to_the_entry() {
        let rewrite = |from: &str, to: &str, is_for_push| Rewrite {
            from: from.into(),
            to: to.into(),
            is_for_push,
        };
        let spellings = Spellings {
            rewrites: vec![rewrite("f:", "work:", false), rewrite(APP, LIB, true)],
            ssh_hosts: vec![SshHost {
                patterns: vec!["work".into()],
                name: Some("forge.example".into()),
                ..SshHost::default()
            }],
        };
        let policy = policy();
        let found = |url, service| find(&policy, &spellings, url, service).map(|it| &*it.written);
        assert_eq!(found("f:acme/app", Service::Fetch), Some(APP));
        assert_eq!(found("git@work:oss/lib.git", Service::Fetch), Some(LIB));
        assert_eq!(found("f:acme/other", Service::Fetch), None);
        assert_eq!(found(APP, Service::Fetch), Some(APP));
        assert_eq!(found(APP, Service::Push), Some(LIB));
    }

    #[test]
    fn a_remote_is_refused_where_it_leads_to_another_label_or_a_denied_host() {
        let policy = policy();
        let alias = |pattern: &str, name: &str| SshHost {
            patterns: vec![pattern.into()],
            name: Some(name.into()),
            ..SshHost::default()
        };
        for (to, expected) in [
            ("https://forge.example/acme/app", "Ok(())"),
            ("git@mirror.example:app", "Ok(())"),
            (LIB, "Forbidden"),
            ("work:oss/lib", "Forbidden"),
            ("https://bad.example/app", "Forbidden"),
            ("old:app", "Forbidden"),
        ] {
            let spellings = Spellings {
                rewrites: vec![Rewrite { from: APP.into(), to: to.into(), is_for_push: true }],
                ssh_hosts: vec![alias("work", "forge.example"), alias("old", "bad.example")],
            };
            let follow =
                |service| outcome(follow(&policy, &spellings, &policy.gates().remotes[0], service));
            assert_eq!(
                [follow(Service::Push), follow(Service::Fetch)],
                [expected, "Ok(())"],
                "{to}"
            );
        }
    }

    #[test]
    fn an_unlisted_remote_has_its_hosts_level() {
        let reach =
            |taint, url| outcome(at(taint).reach_unlisted(&policy(), &Spellings::default(), url));
        assert_eq!(reach("PUBLIC", "https://forge.example/a"), "Ok(())");
        assert_eq!(reach("INTERNAL", "https://forge.example/a"), "WriteDown");
        assert_eq!(reach("PUBLIC", "bad.example:a"), "Forbidden");
        assert_eq!(reach("INTERNAL", "http://localhost:8000/a"), "Ok(())");
    }

    #[test]
    fn a_remote_lands_only_where_the_gate_would_push() {
        let accepts =
            |url: &str| accepts_push(&policy(), at("CONFIDENTIAL{acme}"), &url.parse().unwrap());
        assert_eq!(accepts("https://forge.example/acme/app"), Some(true));
        assert_eq!(accepts("git@forge.example:oss/lib"), Some(false));
        assert_eq!(accepts("https://forge.example:8443/acme/app"), None);
        assert_eq!(accepts("git@forge.example:acme/other"), None);
    }
}
