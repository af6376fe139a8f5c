use super::*;

/// Tokens are put together here, so that no scanner finds one in this file.
fn token(prefix: &str, length: usize) -> String {
    prefix.chars().chain("aB3dE6gH9jK2mN5pQ8sT1vW4yZ7".chars().cycle().take(length)).collect()
}

fn is_secret(variable: &str) -> bool {
    let (name, value) = variable.split_once('=').unwrap();
    is_secret_variable(name.as_bytes(), value.as_bytes())
}

#[test]
fn ordinary_names_pass() {
    let names = "GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL SSL_CERT_FILE SSH_AUTH_SOCK XAUTHORITY PWD OLDPWD \
        MAX_THINKING_TOKENS CLAUDE_CODE_MAX_OUTPUT_TOKENS TOKENIZERS_PARALLELISM PASSWORD_STORE_DIR \
        PASSWORD_STORE_CLIP_TIME PASSWORD_STORE_KEY GIT_ASKPASS SSH_ASKPASS SUDO_ASKPASS KEYTIMEOUT \
        GNOME_KEYRING_CONTROL PYTHON_KEYRING_BACKEND GPG_KEY GPG_TTY GIT_CONFIG_KEY_0 SSH_KEY_PATH \
        AWS_SHARED_CREDENTIALS_FILE AWS_WEB_IDENTITY_TOKEN_FILE AWS_PROFILE OS_AUTH_URL AUTH_TYPE \
        CLAUDE_CODE_API_KEY_HELPER_TTL_MS STARSHIP_SESSION_KEY MCFLY_KEY_SCHEME XDG_SESSION_ID \
        DBUS_SESSION_BUS_ADDRESS SESSION_MANAGER COMPASS_HOME BYPASS_CACHE PASSENGER_APP_ENV PATH \
        KEYBOARD_LAYOUT MONKEY TOKEN_LIMIT PGPASSFILE RESTIC_PASSWORD_COMMAND STRIPE_PUBLISHABLE_KEY \
        SECRET_NAME KMS_KEY_ID npm_config_cache SSLKEYLOGFILE fish_key_bindings TAINTFS_SESSION";
    for name in names.split(' ') {
        assert!(!is_secret(&format!("{name}=something")), "{name}");
    }
}

#[test]
fn the_names_of_secrets_do_not() {
    let names = "GITHUB_TOKEN GH_TOKEN GITHUB_TOKEN_WORK AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN \
        PGPASSWORD MYSQL_PWD SSHPASS DB_PASS DB_PASSWORD2 ANTHROPIC_API_KEY OPENAI_KEY SECRET_KEY_BASE \
        AZURE_CLIENT_SECRET NGROK_AUTHTOKEN npm_config__authToken npm_config__auth REDISCLI_AUTH \
        BORG_PASSPHRASE GITLAB_PAT BW_SESSION OP_SESSION_acme SLACK_WEBHOOK_URL TF_VAR_db_password \
        TF_TOKEN_app_terraform_io apiKey github_token CARGO_REGISTRY_TOKEN RAILS_MASTER_KEY TOKEN \
        KEY_VAULT_SECRET DOCKER_CREDS FILE_SERVER_PASSWORD CLAUDE_CODE_OAUTH_TOKEN";
    for name in names.split(' ') {
        assert!(is_secret(&format!("{name}=hunter2")), "{name}");
    }
}

#[test]
fn ordinary_values_pass() {
    for variable in [
        "GITHUB_TOKEN=",
        "USE_AUTH=true",
        "GOOGLE_APPLICATION_CREDENTIALS=/home/ann/gcp.json",
        "DATABASE_URL=postgres://ann@localhost:5432/app",
        "REMOTE=ssh://git@github.com:22/acme/app.git",
        "REMOTE_URL=git@github.com:acme/app.git",
        "https_proxy=http://proxy.example:3128",
        "LS_COLORS=di=01;34:*.key=01;31:*passwd=0;38;2:*.pass=33:*.token=4:*.md=00",
        "PATH=/opt/key:/usr/bin:/home/ann/secret:/bin",
        "INVOCATION_ID=0f8fad5bd9cb469fa16570867728950e",
        "COMMIT=871888f0f8fad5bd9cb469fa16570867728950e1",
        "IMAGE=app:1.2@sha256:0f8fad5bd9cb469fa16570867728950e",
        "DBUS_SESSION_BUS_ADDRESS=unix:path=/run/user/1000/bus,guid=0f8fad5bd9cb469fa165",
        "MODEL=Meta-Llama-3-70B-Instruct-Turbo-Quantized",
        "GIT_SSH_COMMAND=ssh -o StrictHostKeyChecking=no -o PasswordAuthentication=no",
        "JAVA_OPTS=-Xmx2g -Djavax.net.ssl.keyStore=/etc/store.jks",
        "FZF_DEFAULT_OPTS=--bind=ctrl-k:up --color=fg:1",
    ] {
        assert!(!is_secret(variable), "{variable}");
    }
}

#[test]
fn a_secret_is_found_under_any_name() {
    let mut values = [
        "postgres://ann:hunter2@db/app",
        "redis://:hunter2@cache:6379",
        "https://ann:p@ss@proxy:3128",
        "https://0f8fad5bd9cb469fa16570867728950e@sentry.example/1",
        "https://api.example/v1?user=ann&access_token=hunter2",
        "Server=db;User Id=ann;Password=hunter2;",
        "-Xmx2g -Dhttp.proxyPassword=hunter2",
        r#"{"auths":{"ghcr.io":{"auth":"YW5uOmh1bnRlcjI="}}}"#,
        "X-Api-Key: hunter2",
        "-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaA\n",
    ]
    .map(String::from)
    .to_vec();
    let formats = [("ghp_", 36), ("sk-ant-", 90), ("hf_", 34), ("a Bearer ", 20), ("eyJ", 80)];
    values.extend(formats.map(|(prefix, length)| format!("use {}", token(prefix, length))));
    values.push(token("", 40));
    for value in values {
        assert!(is_secret(&format!("NOTE={value}")), "{value}");
    }
    assert!(is_secret("https_proxy=ann:hunter2@proxy:3128"));
    assert!(is_secret("AWS_SECRET_ACCESS_KEY=/Jalr/K7MDENG+bPxRfiCY"));
}

#[test]
fn a_settings_file_shows_a_credential_unless_it_has_placeholders() {
    for text in [
        "PORT=80\nDB_PASSWORD=hunter2\n",
        "export API_KEY='two words'\r\n",
        "# OLD_TOKEN=\"hunter2\"",
        "[pypi]\npassword = hunter2\n",
        "DATABASE_URL=mysql://ann:hunter2@db/app",
        "oauth_token: hunter2\n",
        "PIN_PASSWORD=12",
        &token("THING=", 40),
    ] {
        assert!(shows_credential(text.as_bytes()), "{text}");
    }
    for text in [
        "",
        "NODE_ENV=production\nPORT=80\nAPI_URL=https://api.example\n",
        "API_KEY=\nPORT=8080\n",
        "API_KEY= # yours\nTOKEN=\"\"\n",
        "API_KEY=your-key-here\nSECRET=changeme\nTOKEN=<token>\nPASSWORD=xxxxxx\n",
        "TOKEN=${CI_TOKEN}\nKEY=$OTHER\nPASS=\"$(pass show db)\"\n",
        "DATABASE_URL=postgres://user:password@localhost/app\n",
        "//registry.example/:_authToken=${NPM_TOKEN}\n",
    ] {
        assert!(!shows_credential(text.as_bytes()), "{text}");
    }
}

#[test]
fn only_exact_formats_count_in_any_file() {
    let kind = |text: &str| key_or_token(text.as_bytes());
    assert_eq!(kind(&token("x = ghp_", 36)), Some("a GitHub token"));
    assert_eq!(kind("-----BEGIN PRIVATE KEY-----\\nMIIE"), Some("a private key"));
    for text in [
        &token("ghp_", 35),
        &token("\x7fELF ghp_", 36),
        &token("base64ghp_", 36),
        &format!("ghp_{}", "x".repeat(36)),
        "npm_package_dependencies_typescript_eslint_parser",
        "if line == \"-----BEGIN PRIVATE KEY-----\" {",
        "password=hunter2",
    ] {
        assert_eq!(kind(text), None, "{text}");
    }
}

/// The masked text, with each run of spaces as one.
fn masked(text: &str, syntax: shell::Syntax) -> String {
    let masked = mask(text.as_bytes(), syntax, |listed| {
        matches!(listed, Listed::Variable(b"LISTED") | Listed::Source(b"~/.env"))
    });
    assert_eq!(masked.len(), text.len());
    let mut masked = String::from_utf8(masked).unwrap();
    while masked.contains("  ") {
        masked = masked.replace("  ", " ");
    }
    masked
}

#[test]
fn assignments_of_secrets_are_taken_out_of_sh() {
    for (text, expected) in [
        ("export GH_TOKEN=hunter2\nA=1", ": \nA=1"),
        ("GH_TOKEN=hunter2; export GH_TOKEN", ": ; export GH_TOKEN"),
        ("export A=1 GH_TOKEN='a b' B=\"2\" DB_PASS=c\\ d", "export A=1 B=\"2\" "),
        ("declare -x -r GH_TOKEN=\"a\\\"b\" # mine", ": # mine"),
        ("typeset -gx \"GH_TOKEN=hunter2\" 2>&1", ": 2>&1"),
        ("export GH_TOKEN='one\nexport B=two\n' A=1\nB=2", "export A=1\nB=2"),
        ("export A=1 \\\n GH_TOKEN=one\\\ntwo\nB=2", "export A=1 \\\n \nB=2"),
        ("export GH_TOKEN=hunter2\r\nA=1\r\n", ": \r\nA=1\r\n"),
        ("export GH_TOKEN=$'a\\'b'; A=1", ": ; A=1"),
        ("export GH_TOKEN='$ecret'", ": "),
        ("export GH_TOKEN=\"$(cat \"$HOME/a b\")\" DB_PASS=`pass db`", ": "),
        ("export GH_TOKEN=${GH_TOKEN:-hunter2}", ": "),
        (": \"${GH_TOKEN:=hunter2}\"", ": "),
        ("if true; then export GH_TOKEN=hunter2; fi", "if true; then : ; fi"),
        ("[ -n \"$A\" ] && GH_TOKEN=hunter2 || true", "[ -n \"$A\" ] && : || true"),
        ("f() { local token=hunter2; }", "f() { : ; }"),
        ("case $A in a) GH_TOKEN=hunter2;; esac", "case $A in a) : ;; esac"),
        ("PGPASSWORD=hunter2 psql", " psql"),
        ("API_KEYS=(one\n two)\n", ": \n"),
        ("export DB=postgres://ann:hunter2@db/app", ": "),
        ("[ -f ~/.env ] && . ~/.env; . ~/a", "[ -f ~/.env ] && : ; . ~/a"),
        ("export LISTED=plain", ": "),
        ("setenv GH_TOKEN \"hunter2\"", ": "),
        ("GH_TOKEN DEFAULT=hunter2", ": "),
        ("SETUVAR --export GH_TOKEN:hunter2", ": "),
        ("\u{feff}export GH_TOKEN=hunter2", "\u{feff}: "),
        ("cat <<E\nit's\nE\nexport GH_TOKEN='a b'", "cat <<E\nit's\nE\n: "),
        ("#export GH_TOKEN=hunter2\nA=1 # old password: hunter2", "# \nA=1 # "),
        ("alias db='PGPASSWORD=p@ss! psql'", "alias db='PGPASSWORD=xxxxx psql'"),
        (
            "curl -H 'X-Api-Key: hunter2' https://a:hunter2@b",
            "curl -H 'X-Api-Key: xxxxxxx' https://a:xxxxxxx@b",
        ),
    ] {
        assert_eq!(masked(text, shell::Syntax::Sh), expected, "{text}");
    }
    for text in [token("# ghp_", 36), token("# was ", 40), token("login ghp_", 36)] {
        assert!(!masked(&text, shell::Syntax::Sh).contains("aB3"), "{text}");
    }
}

#[test]
fn assignments_of_secrets_are_taken_out_of_fish() {
    for (text, expected) in [
        ("set -gx GH_TOKEN hunter2; set A 1", ": ; set A 1"),
        ("set --export --global GH_TOKEN 'a\\'b\nc'\nend", ": \nend"),
        ("test -e a; and set -Ux GH_TOKEN (pass show 'a b')", "test -e a; and : "),
        ("# set -x GH_TOKEN hunter2", "# "),
    ] {
        assert_eq!(masked(text, shell::Syntax::Fish), expected, "{text}");
    }
}

#[test]
fn other_code_is_left_as_it_is() {
    let text = r#"export PATH="$HOME/bin:$PATH" EDITOR=vim GH_TOKEN=$GITHUB_TOKEN
export SSH_AUTH_SOCK="$(gpgconf --list-dirs agent-ssh-socket)" # the key is on the card
f() { local key=$1 token="${2%x}" pass=2; key=name; [[ $token = stop ]] && echo "token: bad"; }
case $1 in --token=*) shift ;; token=*) ;; esac
typeset -A key; key[Home]=${terminfo[khome]}; bindkey '^R' history-search
read -rsp "Password: " PASSWORD; unset GH_TOKEN; set -e GH_TOKEN; set -o vi
PS1='\[\e[1m\]\u@\h:\w\$ '
"#;
    assert_eq!(masked(text, shell::Syntax::Sh), text);
}
