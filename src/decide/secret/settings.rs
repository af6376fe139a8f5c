//! Crosses out the values of named fields in JSON, TOML, YAML or a `.env`, which keeps its length.

use memchr::memmem;

use super::withhold;

/// Masks a whole file of an agent's: the fields with these names, and all else that looks like a secret.
pub fn mask_fields<'n>(text: &mut [u8], names: impl Iterator<Item = &'n str>, is_json: bool) {
    text.copy_from_slice(&withhold(text, is_json));
    for name in names {
        let mut done = 0;
        while let Some(at) = memmem::find(&text[done..], name.as_bytes()) {
            done += at + name.len();
            let skip = |from: usize, bytes: &[u8]| {
                from + text[from..].iter().take_while(|byte| bytes.contains(byte)).count()
            };
            let sign = skip(done, b"\"' \t");
            if !matches!(text.get(sign), Some(b':' | b'=')) {
                continue;
            }
            let start = skip(sign + 1, if is_json { b" \t\r\n" } else { b" \t" });
            done = start + value_length(&text[start..], is_json);
            let secret = text[start..done].iter_mut().filter(|byte| byte.is_ascii_alphanumeric());
            secret.for_each(|byte| *byte = b'x');
        }
    }
}

fn value_length(rest: &[u8], is_json: bool) -> usize {
    let end = match rest {
        [b'"', string @ ..] if is_json => string.iter().position(|it| *it == b'"').map(|at| at + 1),
        _ if is_json => Some(0),
        // In YAML a value goes on in the lines of a list, and in indented ones.
        [] | [b'\r' | b'\n' | b'#' | b'[' | b'|' | b'>', ..] => {
            rest.windows(2).position(|it| it[0] == b'\n' && !b" -\r\n#".contains(&it[1]))
        }
        _ => memchr::memchr(b'\n', rest),
    };
    end.unwrap_or(rest.len())
}
