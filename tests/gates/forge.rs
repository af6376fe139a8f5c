//! A git forge on loopback, over ssh and https, and an owner who is set up to use it.
//!
//! The owner's ssh key is in an agent, and their token is in git's `store` helper. Both are RESTRICTED.

#![allow(dead_code, reason = "each test crate uses a part")]

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use super::world::serve;
use crate::common::{Background, Run, Workspace, eventually, is_root};

pub const TOKEN: &str = "TOKEN-MARK";

const SET_UP: &str = r#"
mkdir -p forge/.ssh ~/.ssh; chmod 700 forge forge/.ssh ~/.ssh; cd forge; : >received
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=authority \
    -keyout ca.key -out ca.pem
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost \
    -CA ca.pem -CAkey ca.key -addext subjectAltName=DNS:localhost \
    -addext basicConstraints=CA:FALSE -keyout tls.key -out tls.pem
ssh-keygen -qt ed25519 -N '' -f host.key; echo "forge $(cat host.key.pub)" >~/.ssh/known_hosts
ssh-keygen -qt ed25519 -N '' -C owner -f owner; mv owner.pub ~/.ssh/forge.pub
echo "command=\"sh $PWD/shell\" $(cat ~/.ssh/forge.pub)" >.ssh/authorized_keys
printf '%s\n' "git:x:$(id -u):$(id -g)::$PWD:/bin/sh" sshd:x:65534:65534::/:/bin/false >passwd
printf '%s\n' "HostKey $PWD/host.key" 'StrictModes no' 'AcceptEnv GIT_PROTOCOL' \
    'AuthenticationMethods publickey' 'KexAlgorithms curve25519-sha256' >sshd_config
cat >shell <<'END'
echo "ssh $SSH_ORIGINAL_COMMAND" >>received
test ! -e old || unset GIT_PROTOCOL
mkfifo in.$$; exec 3<&0; tee in.$$ <&3 >>received 2>/dev/null 3<&- &
eval "$(echo "$SSH_ORIGINAL_COMMAND" | sed "s,'/,',")" <in.$$
END
"#;

/// OpenSSH's server in inetd mode, from the tree `$1`. It is shown its own accounts, and the empty
/// directory that it needs as root. Since version 9.8 it has further programs.
const SSHD: &str = r#"mount --bind passwd /etc/passwd; mount -t tmpfs tmpfs /run; mkdir -m 755 /run/sshd
for part in session auth; do
    program=$1/usr/lib/openssh/sshd-$part
    test ! -e "$program" || set -- "$@" -o "Sshd${part}Path=$program"
done
tree=$1; shift; exec "$tree/usr/sbin/sshd" -i -f "$PWD/sshd_config" -E "$PWD/sshd.log" "$@""#;

pub struct Forge {
    dir: PathBuf,
    ssh_port: u16,
    https_port: u16,
    _servers: [Background; 2],
}

impl Forge {
    /// Adds to the owner's `~/.gitconfig`, and sets `SSH_AUTH_SOCK` in `ws`.
    pub fn start(ws: &mut Workspace) -> Self {
        ws.sh(SET_UP).ok();
        let (dir, socket) = (ws.root().join("forge"), ws.root().join("forge/agent"));
        let agent = ws.command("ssh-agent").arg("-Da").arg(&socket).background();
        ws.set_env("SSH_AUTH_SOCK", &socket);
        eventually("the agent has the key", || ws.sh("ssh-add forge/owner").succeeded());

        let mut python = ws.command("python3");
        let mut web = python.args(["-c", include_str!("forge.py")]).arg(&dir).background();
        let https_port = web.hear().parse().unwrap();

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (ssh_port, home) = (listener.local_addr().unwrap().port(), dir.clone());
        serve(listener, move |stream, _| {
            let mut server = Command::new("unshare");
            server.args(
                (!is_root()).then_some(["--map-current-user", "--keep-caps"]).iter().flatten(),
            );
            server.args(["--mount", "sh", "-ec", SSHD, "sh"]).current_dir(&home);
            server.arg(env::var_os("TAINTFS_TEST_SSHD").unwrap_or_default());
            server.stdin(OwnedFd::from(stream.try_clone().unwrap())).stdout(OwnedFd::from(stream));
            server.status().ok();
        });

        // ssh finds its files by /etc/passwd, not by $HOME.
        ws.sh(&format!(
            "printf '%s\n' 'Host work' 'HostName localhost' 'Port {ssh_port}' 'User git' 'Host *' \
                 'HostKeyAlias forge' \"UserKnownHostsFile $HOME/.ssh/known_hosts\" \
                 \"IdentityFile $HOME/.ssh/forge.pub\" >~/.ssh/config
             echo https://owner:{TOKEN}@localhost:{https_port} >~/.git-credentials
             git config --global core.sshCommand 'ssh -F ~/.ssh/config'
             git config --global credential.helper store
             git config --global http.sslCAInfo $ROOT/forge/ca.pem"
        ))
        .ok();
        Self { dir, ssh_port, https_port, _servers: [agent, web] }
    }

    /// Makes the repository `name`, such as `acme/app`, with one commit on `main`.
    pub fn create(&self, name: &str) {
        fs::create_dir_all(self.dir.join(format!("{name}.git"))).unwrap();
        self.sh(
            name,
            "git init -q --bare -b main; git config uploadpack.allowFilter true
             git config uploadpack.allowAnySHA1InWant true",
        );
        self.commit(name, "first");
    }

    /// Adds a commit to `main`, as a colleague would.
    pub fn commit(&self, name: &str, message: &str) {
        let script = format!(
            "blob=$(echo {message} | git hash-object -w --stdin)
             tree=$(printf '100644 blob %s\tREADME\n' $blob | git mktree)
             parent=$(git for-each-ref --format='-p %(objectname)' refs/heads/main)
             git update-ref refs/heads/main \
                 $(git -c user.name=Bo -c user.email=bo@example.org commit-tree $parent -m {message} $tree)"
        );
        self.sh(name, &script);
    }

    /// Runs a script in the repository, on the forge's side.
    #[track_caller]
    pub fn sh(&self, name: &str, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).env("HOME", &self.dir);
        shell.current_dir(self.dir.join(format!("{name}.git"))).outcome().ok()
    }

    /// The subjects of all commits in the repository, newest first.
    #[track_caller]
    pub fn subjects(&self, name: &str) -> String {
        self.sh(name, "git log --all --topo-order --format=%s").trim().replace('\n', " ")
    }

    pub fn ssh_url(&self, name: &str) -> String {
        format!("ssh://git@localhost:{}/{name}.git", self.ssh_port)
    }

    pub fn https_url(&self, name: &str) -> String {
        format!("https://localhost:{}/{name}.git", self.https_port)
    }

    pub fn https_host(&self) -> String {
        format!("localhost:{}", self.https_port)
    }

    /// All that the servers have been sent since this was last asked.
    pub fn take_received(&self) -> String {
        let received = fs::read(self.dir.join("received")).unwrap();
        fs::write(self.dir.join("received"), "").unwrap();
        String::from_utf8_lossy(&received).into_owned()
    }
}

/// Has the owner's git sign every commit with the ssh key in the forge's agent.
pub const SIGN_BY_SSH: &str = "git config --global gpg.format ssh
git config --global commit.gpgSign true
git config --global user.signingKey '~/.ssh/forge.pub'
echo \"* $(cat ~/.ssh/forge.pub)\" >~/.ssh/signers
git config --global gpg.ssh.allowedSignersFile '~/.ssh/signers'";
