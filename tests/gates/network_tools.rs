//! Ordinary tools find the proxy with no set-up.

use std::os::fd::OwnedFd;
use std::process::Command;

use crate::client::{assert_has, assert_lacks};
use crate::common::{Run, Workspace};
use crate::network::POLICY;
use crate::world::*;

#[test]
fn package_managers_and_libraries_use_the_proxy() {
    in_world(|world| {
        let mut ws = Workspace::with_policy(POLICY);
        ws.set_env("PATH", "/usr/bin:/bin");
        ws.sh("python3 -m venv work/public/venv").ok();
        for (tool, script) in [
            ("git", "git ls-remote http://git.test/repository"),
            (
                "pip",
                "venv/bin/pip download --trusted-host pip.test --disable-pip-version-check -i http://pip.test/ package",
            ),
            (
                "python",
                "python3 -c 'import urllib.request as r; r.urlopen(\"http://python.test/\")'",
            ),
        ] {
            // The answer is no package or repository, so only the request counts.
            let outcome = ws.run_command(&[], script).current_dir(ws.path("public")).outcome();
            assert!(world.web.text().contains(&format!("Host: {tool}.test")), "{outcome:?}");
        }
    });
}

#[test]
fn git_works_over_ssh_to_a_permitted_host() {
    in_world(|world| {
        let ws = Workspace::with_policy(&format!("    ~/.ssh: INTERNAL\n{POLICY}"));
        let (uid, gid) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
        let home = ws.home();
        cover("/etc/passwd", &format!("git:x:{uid}:{gid}::{}:/bin/sh\n", home.display()));
        ws.sh("mkdir -m 700 home/.ssh; ssh-keygen -qt ed25519 -N '' -f home/.ssh/id_ed25519
               cp home/.ssh/id_ed25519.pub home/.ssh/authorized_keys
               echo '*.test' $(dropbearkey -t ed25519 -f host.key | grep ^ssh-) >home/.ssh/known_hosts
               git init -qb main origin; git -C origin -c user.name=a -c user.email=a@a.test commit -qm first --allow-empty")
            .ok();
        let key = ws.root().join("host.key");
        let connections = serve(world.spare, move |stream, record| {
            record.add(b"+");
            let (input, output) =
                (OwnedFd::from(stream.try_clone().unwrap()), OwnedFd::from(stream));
            let mut server = Command::new("/usr/sbin/dropbear");
            server.arg("-ir").arg(&key).stdin(input).stdout(output).status().unwrap();
        });

        let clone = |host: &str| {
            let script =
                format!("cd confidential; git clone -q git@{host}:$ROOT/origin; git -C origin log");
            ws.run(&["--start", "CONFIDENTIAL"], &script)
        };
        let refusal = clone("git.internal.test").fails();
        assert_has(&refusal, "taint is CONFIDENTIAL");
        assert_lacks(&connections.text(), "+");
        assert_has(&clone("git.confidential.test").ok(), "first");
    });
}
