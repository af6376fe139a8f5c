//! What may stand for each `{field}` of a route. None can hold a byte that means anything in a URL, other
//! than the slashes between the parts of a group, a module or a tile.

pub(super) fn is_well_formed(field: &str, text: &str) -> bool {
    match field {
        "name" | "scope" | "project" => is_word(text, 214, b"-._~"),
        "semver" => is_semver(text, b"-.+"),
        // As in a module's path, `!a` stands for `A`.
        "go_version" => is_semver(text, b"-.+!"),
        "version" => is_word(text, 100, b"-._+!"),
        "release" => {
            text.starts_with(|c: char| c.is_ascii_digit()) && is_well_formed("version", text)
        }
        "hex" | "hex2" | "digest" => is_hex(text, 1..=128),
        "commit" => is_hex(text, 7..=40),
        "tag" => ["latest", "next", "main", "master"].contains(&text),
        "letter" => is_word(text, 1, b""),
        "shard" => has_parts(text, 2, |part| is_made_of(part, 2, b"-_")),
        "archive" => is_python_ending(text),
        "group" => text.len() <= 200 && has_parts(text, 16, |part| is_word(part, 100, b"-._")),
        "suffix" => text.starts_with(['-', '.']) && is_word(&text[1..], 100, b"-._"),
        "checksum" => ["", ".md5", ".sha1", ".sha256", ".sha512", ".asc"].contains(&text),
        "module" => is_go_module(text),
        "tile" => is_tile(text),
        _ => false,
    }
}

fn is_made_of(text: &str, max: usize, signs: &[u8]) -> bool {
    (1..=max).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || signs.contains(&byte))
}

/// It is never `.`, `..` or npm's `-`, which starts the paths of that registry's other services.
fn is_word(text: &str, max: usize, signs: &[u8]) -> bool {
    is_made_of(text, max, signs) && !text.starts_with('.') && !text.contains("..") && text != "-"
}

fn has_parts(text: &str, max: usize, is_part: impl Fn(&str) -> bool) -> bool {
    text.split('/').enumerate().all(|(index, part)| index < max && is_part(part))
}

fn is_hex(text: &str, lengths: std::ops::RangeInclusive<usize>) -> bool {
    lengths.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_number(text: &str, max: usize) -> bool {
    (1..=max).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_semver(text: &str, signs: &[u8]) -> bool {
    let core = text.split(['-', '+']).next().unwrap_or_default();
    is_word(text, 128, signs)
        && core.split('.').count() == 3
        && core.split('.').all(|number| is_number(number, 20))
}

/// What follows the version in the name of a wheel or a source archive, or of its metadata.
fn is_python_ending(text: &str) -> bool {
    let text = text.strip_suffix(".metadata").unwrap_or(text);
    match text.strip_prefix('-').and_then(|text| text.strip_suffix(".whl")) {
        Some(tags) => is_word(tags, 200, b"-._") && (3..=4).contains(&tags.split('-').count()),
        None => [".tar.gz", ".zip", ".tar.bz2", ".tar.xz", ".tgz"].contains(&text),
    }
}

/// As a proxy is asked for it: a host's name and a path, with `!a` for `A`.
fn is_go_module(text: &str) -> bool {
    let host = text.split('/').next().unwrap_or_default();
    text.len() <= 255
        && host.contains('.')
        && is_word(host, 100, b"-.")
        && !text.bytes().any(|byte| byte.is_ascii_uppercase())
        && has_parts(text, 16, |part| is_word(part, 100, b"-._~!"))
}

/// A level, an index such as `x001/234`, and perhaps a width.
fn is_tile(text: &str) -> bool {
    has_parts(text, 6, |part| {
        is_number(part.strip_prefix('x').or(part.strip_suffix(".p")).unwrap_or(part), 3)
    })
}

#[cfg(test)]
mod tests {
    use super::is_well_formed;

    #[test]
    fn each_field_takes_only_its_own_form() {
        let long = |start: &str, length| {
            format!("{start}{}", "/abcdefghijklmnopqrs".repeat(15))[..length].to_owned()
        };
        let parts = |count| vec!["a"; count].join("/");
        for (field, good, bad) in [
            ("name", "a.b", ".a a..b - a/b"),
            ("semver", "1.2.3-rc.1", "1.2 1.2.3.4 1.x.3 1.2.123456789012345678901"),
            ("release", "1!2.0", "a1 1/2"),
            ("commit", "abcdef0", "abcdef abcdefg"),
            ("letter", "a", "ab"),
            ("shard", "ab/cd", "abc a/b/c"),
            ("archive", "-py3-none-any.whl", "-any.whl -py3-none-a/b.whl .exe"),
            ("group", &long("a", 200), &long("a", 201)),
            ("group", &parts(16), &parts(17)),
            ("suffix", ".jar", "xjar"),
            ("module", &long("a.b", 255), &long("a.b", 256)),
            ("module", "a.b/!c", "ab/c a_b.c/d a.b/C"),
            ("tile", "0/x123/456.p/7", "0/1234 0/abc"),
        ] {
            assert!(is_well_formed(field, good), "{field} {good}");
            assert_eq!(bad.split(' ').find(|text| is_well_formed(field, text)), None, "{field}");
        }
        assert!(!is_well_formed("unknown", "a"));
    }
}
