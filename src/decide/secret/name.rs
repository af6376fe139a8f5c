//! What the name of a variable or setting says about its value.

use std::sync::LazyLock;

/// A word that ends in one of these names a secret: `TOKEN`, `PGPASSWORD`, `NGROK_AUTHTOKEN`.
const SECRET_ENDINGS: &str = "TOKEN SECRET SECRETS PASSWORD PASSWORDS PASSWD PASSPHRASE PASSCODE \
    CREDENTIAL CREDENTIALS APIKEY ACCESSKEY SECRETKEY PRIVATEKEY AUTHKEY ACCOUNTKEY MASTERKEY \
    LICENSEKEY SSHPASS DBPASS";

/// These name a secret only as whole words: `BYPASS`, `MONKEY` and `AUTHOR` do not.
const SECRET_WORDS: &str =
    "KEY KEYS PASS PW PWD PAT CREDS AUTH AUTHORIZATION BEARER JWT COOKIE WEBHOOK MNEMONIC";

/// After a secret's word, these say that the value only describes the secret: `TOKEN_FILE`.
const DESCRIPTIVE_WORDS: &str = "FILE FILES FILENAME PATH DIR DIRECTORY HOME SOCK SOCKET FD URL \
    URI ENDPOINT HOST PORT DOMAIN SERVER REGION ID IDS ARN NAME USER USERNAME EMAIL TYPE KIND MODE \
    METHOD SCHEME FORMAT PROVIDER BACKEND STORE HELPER COMMAND CMD PROGRAM PROMPT TTL TIMEOUT TIME \
    EXPIRY EXPIRES EXPIRATION LIFETIME DELAY INTERVAL LIMIT BUDGET COUNT LENGTH SIZE BITS ENABLE \
    ENABLED DISABLE DISABLED REQUIRED ALGORITHM VERSION BINDING BINDINGS OPTS OPTIONS COLOR STYLE \
    FOREGROUND BACKGROUND ICON SHA HASH CHECKSUM DIGEST FINGERPRINT SIGNATURE ISSUER AUDIENCE";

/// Before `KEY`, these make it no secret.
const HARMLESS_KEYS: &str = "PUBLIC PUB PUBLISHABLE GPG PGP HOST SORT CACHE PARTITION PRIMARY \
    FOREIGN CONFIG STORE BIND HOT LEADER PREFIX META TRIGGER TOGGLE";

const HARMLESS_NAMES: &str = "PWD OLD_PWD STARSHIP_SESSION_KEY XDG_SESSION_COOKIE \
    XDG_ACTIVATION_TOKEN KITTY_PUBLIC_KEY SSH_USER_AUTH";

/// The unlocked sessions of password managers.
const SECRET_PREFIXES: [&str; 2] = ["BW_SESSION", "OP_SESSION_"];

pub(super) fn is_secret(name: &[u8]) -> bool {
    let words = words(name);
    let whole = words.join("_");
    if SECRET_PREFIXES.iter().any(|prefix| whole.starts_with(prefix)) {
        return true;
    }
    let Some(at) = words.iter().rposition(|word| is_secret_word(word)) else { return false };
    let (before, word, after) = (&words[..at], words[at].as_str(), &words[at + 1..]);
    let is_harmless_key = matches!(word, "KEY" | "KEYS")
        && before.last().is_some_and(|word| lists(HARMLESS_KEYS, word));
    // Whoever knows a webhook's URL may post to it.
    let describes = |next: &String| {
        lists(DESCRIPTIVE_WORDS, next) && (word, next.as_str()) != ("WEBHOOK", "URL")
    };
    !is_harmless_key && !after.iter().any(describes) && !lists(HARMLESS_NAMES, &whole)
}

/// In code, this is the key of a table or of the keyboard, or a pattern.
pub(super) fn is_bare_key(name: &[u8]) -> bool {
    matches!(
        name,
        b"key" | b"keys" | b"--key" | b"_key" | [b'p', b'a', b't'] | [b'p', b'a', b't', _]
    )
}

/// Whether the name explains a value that looks random, as `BUILD_ID` and `PUBLIC_KEY` do.
pub(super) fn is_descriptive(name: &[u8]) -> bool {
    let words = words(name);
    words.last().is_some_and(|word| lists(DESCRIPTIVE_WORDS, word))
        || words.iter().any(|word| lists("PUBLIC PUBLISHABLE", word))
}

/// Whether the value is an address that may start with a login and no scheme.
pub(super) fn is_address(name: &[u8]) -> bool {
    words(name).last().is_some_and(|word| lists("PROXY DSN URL URI", word))
}

fn is_secret_word(word: &str) -> bool {
    // Every word of every name comes here, so these two are split once.
    static LISTS: LazyLock<[Vec<&str>; 2]> =
        LazyLock::new(|| [SECRET_WORDS, SECRET_ENDINGS].map(|list| list.split(' ').collect()));
    let [words, endings] = &*LISTS;
    words.contains(&word) || endings.iter().any(|ending| word.ends_with(ending))
}

fn lists(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// The runs of letters in upper case, also split where `camelCase` starts a word.
fn words(name: &[u8]) -> Vec<String> {
    name.split(|byte| !byte.is_ascii_alphabetic())
        .flat_map(|run| run.chunk_by(|a, b| !(a.is_ascii_lowercase() && b.is_ascii_uppercase())))
        .map(|word| String::from_utf8_lossy(word).to_ascii_uppercase())
        .collect()
}
