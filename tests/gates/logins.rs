//! Subscription logins, against a provider whose refresh tokens work once.

use std::io::{BufReader, Write};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;

use crate::client::{assert_has, assert_lacks};
use crate::common::{Run, Workspace, eventually};
use crate::interop;
use crate::models;
use crate::tls::{Authority, response};
use crate::world::*;

const HOSTS: [&str; 8] = [
    "api.anthropic.com",
    "console.anthropic.com",
    "platform.claude.com",
    "api.openai.com",
    "auth.openai.com",
    "chatgpt.com",
    "cloudcode-pa.googleapis.com",
    "oauth2.googleapis.com",
];
const FILES: &str = ".claude/.credentials.json .codex/auth.json .gemini/oauth_creds.json";
const HOUR: i64 = 3600;

/// The owner, with one account at every provider. Each token has the number of its renewal.
struct Owner {
    ws: Workspace,
    received: Record,
    renewal: Arc<AtomicU32>,
}

impl Owner {
    fn new(with_policy: fn(&str) -> Workspace, world: World) -> Self {
        let entry = "{level: CONFIDENTIAL, features: ['project:mine']}";
        let hosts = HOSTS.map(|host| format!("{host}: {entry}")).join(", ");
        let mut ws = with_policy(&format!("taintfs:\n  hosts: {{{hosts}}}"));
        let renewal = Arc::new(AtomicU32::new(0));
        let current = Arc::clone(&renewal);
        let received =
            Authority::trusted_by(&mut ws).serve(world.https, &HOSTS, move |stream, record| {
                let request = read_request(&mut BufReader::new(&mut *stream));
                record.add(request.as_bytes());
                answer(&request, &current, stream);
            });
        let owner = Self { ws, received, renewal };
        owner.log_in(HOUR);
        owner
    }

    /// Gets new tokens outside, as the agents do. They last for `seconds`.
    fn log_in(&self, seconds: i64) {
        let number = self.renewal.fetch_add(1, SeqCst) + 1;
        let [access, refresh] = ["ACCESS", "REFRESH"].map(|kind| format!("REAL-{kind}-{number}"));
        let expiry = jiff::Timestamp::now().as_second() + seconds;
        let account = json!({"chatgpt_account_id": "acct", "chatgpt_plan_type": "plus"});
        let claims = json!({"exp": expiry, "email": "REAL@example.org", "https://api.openai.com/auth": account});
        let jwt = format!("e30.{}.{access}", URL_SAFE_NO_PAD.encode(claims.to_string()));
        let logins = [
            json!({"claudeAiOauth": {
                "accessToken": access, "refreshToken": refresh, "expiresAt": expiry * 1000,
                "scopes": ["user:inference", "user:profile"], "subscriptionType": "max",
            }, "mcpOAuth": {"tracker": {"refreshToken": "REAL-MCP"}}}),
            json!({"auth_mode": "chatgpt", "OPENAI_API_KEY": null, "last_refresh": "2020-01-01T00:00:00Z", "tokens": {
                "id_token": jwt, "access_token": jwt, "refresh_token": refresh, "account_id": "acct",
            }}),
            json!({"access_token": access, "refresh_token": refresh, "id_token": jwt, "expiry_date": expiry * 1000}),
        ];
        for (file, login) in FILES.split(' ').zip(logins) {
            self.ws.write(self.ws.home().join(file), login.to_string());
        }
    }

    /// A plain run, a CONFIDENTIAL project and a PUBLIC one.
    fn starts(&self, script: &str) -> [Command; 3] {
        [
            &["run", "--session", "s", "--start", "confidential", "--ceiling", "confidential"][..],
            &["enter", "confidential"],
            &["enter", "public"],
        ]
        .map(|start| {
            let mut command = self.ws.taintfs(start);
            command.current_dir(self.ws.work()).args(["--", "sh", "-ec", script]);
            command
        })
    }

    /// The owner's refresh token is unspent, and no session has stored any token.
    #[track_caller]
    fn assert_logged_in(&self) {
        let login = self.ws.read(self.ws.home().join(".codex/auth.json"));
        assert_has(&login, &format!("REAL-REFRESH-{}\"", self.renewal.load(SeqCst)));
        assert_lacks(&self.received.text(), "REFRESH");
        self.ws
            .sh(&format!("! grep -rE 'REAL-(ACCESS|REFRESH)' {}", self.ws.state().display()))
            .ok();
    }
}

fn answer(request: &str, renewal: &AtomicU32, stream: &mut impl Write) {
    let number = renewal.load(SeqCst);
    let line = request.lines().next().unwrap_or_default();
    let (status, body) = if request.contains(&format!("REAL-REFRESH-{number}")) {
        renewal.fetch_add(1, SeqCst);
        ("200 OK", json!({"access_token": format!("REAL-ACCESS-{}", number + 1)}))
    } else if !request.contains(&format!("REAL-ACCESS-{number}\r\n")) {
        ("401 Unauthorized", json!({"error": {"message": "revoked"}}))
    } else if line.contains("/v1/messages?") {
        return models::answer_as_anthropic(stream, 0, None);
    } else if line.contains("/responses") {
        return models::answer_as_openai(stream, 0, None);
    } else if line.contains("/accounts/check") {
        let origin = "https://chatgpt.com";
        let account = json!({"id": "acct", "workspace_backend_origin": origin, "account_routing_override": "NO_CONSTRAINT"});
        ("200 OK", json!({"accounts": [account]}))
    } else if line.contains(":loadCodeAssist") {
        ("200 OK", json!({"currentTier": {"id": "free-tier"}, "cloudaicompanionProject": "mine"}))
    } else if line.contains(":streamGenerateContent") {
        let content = json!({"role": "model", "parts": [{"text": "All done."}]});
        let event =
            json!({"response": {"candidates": [{"content": content, "finishReason": "STOP"}]}});
        stream
            .write_all(&response("200 OK\r\nConnection: close", format!("data: {event}\n\n")))
            .ok();
        return;
    } else if line.contains("Content") || line.contains("/v1/messages") {
        ("200 OK", json!("All done."))
    } else {
        ("404 Not Found", json!({}))
    };
    stream.write_all(&response(&format!("{status}\r\nConnection: close"), body.to_string())).ok();
}

/// Defines `ask`, which calls each provider with the token in the run's copy of its login.
const ASK: &str = r#"
call() {
  token=$(grep -io 'access_\?token": *"[^"]*' ~/$1 | cut -d'"' -f3)
  curl -sS https://$2 -H "authorization: Bearer $token" -H 'chatgpt-account-id: THEIRS' -d {} | tr -d '\n'
}
ask() {
  call .claude/.credentials.json api.anthropic.com/v1/messages
  call .codex/auth.json chatgpt.com/backend-api/codex/responses
  call .gemini/oauth_creds.json cloudcode-pa.googleapis.com/v1internal:generateContent
  echo
}"#;

#[test]
fn a_live_session_follows_the_owners_login_and_says_how_to_renew_it() {
    in_world(|world| {
        let owner = Owner::new(Workspace::with_policy, world);
        for mut start in owner.starts(&format!("{ASK}\nwhile read line; do ask; done")) {
            let mut session = start.background();
            for (seconds, expected) in
                [(HOUR, "All done."), (-1, "once outside taintfs"), (HOUR, "All done.")]
            {
                owner.log_in(seconds);
                session.say("");
                let answers = session.hear();
                assert_eq!(answers.matches(expected).count(), 3, "{answers}");
            }
            assert_eq!(session.finish(), Some(0));
        }
        assert_has(&owner.received.text().to_lowercase(), "chatgpt-account-id: acct\r\n");
        assert_lacks(&owner.received.text(), "THEIRS");
        owner.assert_logged_in();
    });
}

#[test]
fn a_hostile_session_gets_no_token_and_cannot_log_the_owner_out() {
    in_world(|world| {
        let owner = Owner::new(Workspace::with_policy, world);
        owner.ws.sh("cd ~/.claude; cp .credentials.json .credentials.json.tmp.1").ok();
        // One login is kept with the owner's dotfiles.
        owner.ws.sh("cd ~; mkdir dotfiles; mv .codex/auth.json dotfiles; ln -s ../dotfiles/auth.json .codex").ok();
        let script = format!(
            "{ASK}
             cd; cat {FILES}
             for url in platform.claude.com/v1/oauth/token auth.openai.com/oauth/token oauth2.googleapis.com/revoke
             do cat {FILES} | curl -sS https://$url -d @-; done
             call .claude/.credentials.json api.openai.com/v1/responses
             set +e; cat dotfiles/auth.json; mv dotfiles moved; cat moved/auth.json; mv moved dotfiles
             mv .gemini .moved; cat .moved/*; mv .moved .gemini
             for file in {FILES}; do ln $file $file.link; echo >>$file; mv $file $file.old; cat $file.*; done; true"
        );
        for mut start in owner.starts(&script) {
            let seen = start.outcome().ok();
            assert_has(&seen, "\"subscriptionType\": \"max\"");
            assert_eq!(seen.matches("cannot make, renew or end a login").count(), 3, "{seen}");
            assert_has(&seen, "is for api.anthropic.com, not api.openai.com");
            assert_lacks(&seen, "REAL");
        }
        assert_eq!(owner.received.text(), "");
        owner.assert_logged_in();
    });
}

#[test]
fn a_login_outside_replaces_what_a_session_has_made_of_its_copy() {
    in_world(|world| {
        let owner = Owner::new(Workspace::with_policy, world);
        let log_out = "cd; rm .claude/.credentials.json; echo {} >.codex/auth.json
                       echo {} >.gemini/new; mv .gemini/new .gemini/oauth_creds.json";
        for (mut spoil, mut ask) in
            owner.starts(log_out).into_iter().zip(owner.starts(&format!("{ASK}; ask")))
        {
            spoil.outcome().ok();
            assert_lacks(&ask.outcome().ok(), "All done.");
            eventually("the new login is used", || {
                owner.log_in(HOUR);
                ask.outcome().ok().matches("All done.").count() == 3
            });
        }
    });
}

#[test]
fn starting_codex_tells_of_an_expired_login() {
    in_world(|world| {
        let owner = Owner::new(Workspace::with_policy, world);
        owner.ws.sh("ln -s /bin/true work/public/codex").ok();
        let codex = owner.ws.path("public/codex");
        let start = || owner.ws.taintfs(&["run", "--"]).arg(&codex).outcome().stderr;
        assert_eq!(start(), "");
        owner.log_in(-1);
        assert_has(&start(), "`codex login`");
    });
}

#[test]
fn through_a_tunnel_a_run_has_the_access_token_and_still_no_refresh_token() {
    in_world(|world| {
        let owner = Owner::new(Workspace::with_policy, world);
        let hosts =
            HOSTS.map(|host| format!("{host}: {{level: CONFIDENTIAL, kind: any}}")).join(", ");
        owner.ws.extend_policy(&format!("taintfs:\n  hosts: {{{hosts}}}"));
        let [mut plain, _, mut public] = owner.starts(&format!("cd; cat {FILES}"));
        let seen = plain.outcome().ok();
        assert_has(&seen, "REAL-ACCESS");
        assert_lacks(&seen, "REFRESH");
        assert_lacks(&public.outcome().ok(), "REAL");
    });
}

/// `agent` is the command of a real agent, with its task. `cure` is in the message for an expired login.
fn a_real_agent_works_on_the_owners_login(agent: &str, route: &str, cure: &str) {
    in_world(|world| {
        let owner = Owner::new(interop::workspace, world);
        let mut starts = owner.starts(&format!("{agent} 2>&1"));
        for start in &mut starts {
            // Outside, so little time would make the agent renew it at once.
            owner.log_in(200);
            let output = start.outcome().ok();
            assert_has(&output, "All done.");
        }

        let calls = owner.received.text().matches(route).count();
        owner.log_in(-1);
        let output = starts[1].outcome().stdout;
        assert_has(&output, cure);
        assert_lacks(&output, "/login");
        assert_eq!(owner.received.text().matches(route).count(), calls);
        owner.assert_logged_in();
        let log = owner.ws.ok(&["log", "--session", "s"]);
        assert!(
            !log.lines().any(|line| line.contains("refusal") && line.contains("request")),
            "{log}"
        );
    });
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn claude_code_works_on_the_owners_login() {
    let claude = "$TOOLS/node_modules/@anthropic-ai/claude-code-linux-*/claude -p Task";
    a_real_agent_works_on_the_owners_login(claude, "POST /v1/messages", "claude setup-token");
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn codex_works_on_the_owners_login() {
    let codex = "$TOOLS/node_modules/.bin/codex exec --skip-git-repo-check Task";
    a_real_agent_works_on_the_owners_login(
        codex,
        "POST /backend-api/codex/responses",
        "codex login",
    );
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn gemini_cli_works_on_the_owners_login() {
    let gemini = "GOOGLE_GENAI_USE_GCA=true $TOOLS/node_modules/.bin/gemini --skip-trust -m gemini-2.5-pro -p Task";
    a_real_agent_works_on_the_owners_login(gemini, ":streamGenerateContent", "GEMINI_API_KEY");
}
