//! What the shape of a value says about it.

const SWITCHES: &[&str] =
    &["", "0", "1", "true", "false", "yes", "no", "on", "off", "none", "null", "auto"];

/// A key in base64 may start with a slash too, so a path must start in a usual place.
const PATH_STARTS: &[&str] = &[
    "~/", "./", "../", "/home/", "/root/", "/etc/", "/run/", "/var/", "/tmp/", "/usr/", "/opt/",
    "/mnt/", "/srv/", "/dev/", "/nix/",
];

const PLACEHOLDER_STARTS: &[&str] = &[
    "your",
    "changeme",
    "change-me",
    "change_me",
    "replace",
    "example",
    "placeholder",
    "dummy",
    "todo",
    "insert",
    "xxx",
    "<",
    "{{",
    "...",
];

const PLACEHOLDERS: &[&str] = &["password", "pass", "secret", "token", "key", "test", "postgres"];

/// Whether the value is a switch or a file's path, which is no secret under any name.
pub(super) fn is_setting(value: &[u8]) -> bool {
    let is_path = PATH_STARTS.iter().any(|start| value.starts_with(start.as_bytes()))
        || (value.starts_with(b"/") && value.ends_with(b".json"));
    is_path || SWITCHES.iter().any(|switch| value.eq_ignore_ascii_case(switch.as_bytes()))
}

/// Whether a file has this value in place of a secret: a hint, or a reference to a variable.
pub(super) fn is_placeholder(value: &[u8]) -> bool {
    let lower = value.to_ascii_lowercase();
    let is_reference = match value {
        [b'$', b'{' | b'(', ..] | [b'`', ..] => true,
        [b'$', name @ ..] => name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_'),
        _ => false,
    };
    is_reference
        || repeats_one_byte(value)
        || lower.ends_with(b"...")
        || PLACEHOLDERS.iter().any(|word| lower == word.as_bytes())
        || PLACEHOLDER_STARTS.iter().any(|start| lower.starts_with(start.as_bytes()))
}

/// Whether the value is only a variable or a file that an agent will read, perhaps after `Bearer`.
pub(super) fn is_reference(value: &[u8]) -> bool {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let schemes = [b"Bearer ".as_slice(), b"Basic ", b"token "];
    match schemes.iter().find_map(|scheme| value.strip_prefix(*scheme)).unwrap_or(value) {
        [b'$', b'{', name @ .., b'}'] => {
            name.strip_prefix(b"env:").unwrap_or(name).iter().all(is_in_name)
        }
        [b'{', source @ .., b'}'] => source.starts_with(b"env:") || source.starts_with(b"file:"),
        [b'$', name @ ..] => name.iter().all(|it| is_in_name(it) && !it.is_ascii_lowercase()),
        _ => false,
    }
}

pub(super) fn repeats_one_byte(value: &[u8]) -> bool {
    value.iter().all(|byte| Some(byte) == value.last())
}

/// Whether the value is one long word that keeps switching between digits and both cases, as
/// generated keys do. Hashes and UUIDs have one case, and names switch seldom.
pub(super) fn is_random(value: &[u8]) -> bool {
    let classes = [u8::is_ascii_lowercase, u8::is_ascii_uppercase, u8::is_ascii_digit];
    let class = |byte: &u8| classes.iter().position(|is_in| is_in(byte));
    let is_key_byte = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_+/=".contains(byte);
    let switches = |pair: &&[u8]| matches!((class(&pair[0]), class(&pair[1])), (Some(left), Some(right)) if left != right);
    value.len() >= 32
        && !value.starts_with(b"/")
        && value.iter().all(is_key_byte)
        && classes.iter().all(|is_in| value.iter().any(is_in))
        && value.windows(2).filter(switches).count() * 5 >= value.len() * 2
}

/// Whether the value starts with `user:password@`, as curl's proxies and Go's DSNs may.
pub(super) fn starts_with_login(value: &[u8]) -> bool {
    let login = memchr::memchr(b'@', value).map(|at| &value[..at]);
    login.is_some_and(|login| login.contains(&b':') && !login.contains(&b'/'))
}
