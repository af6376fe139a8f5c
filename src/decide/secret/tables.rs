//! Takes the secrets out of an agent's settings in JSON or TOML, which keep their length and stay valid.
//!
//! A secret variable or header becomes spaces, so that it does not overwrite a variable that the run was
//! given. A credential in any other string, such as an MCP server's argument, becomes `x`s.

use std::ops::Range;

use super::tokens::{Kind, Token, tokens};
use super::{credentials, value};

/// The tables whose entries are judged as variables are. Elsewhere a name such as `env_key` says nothing.
const TABLES: [&str; 8] =
    ["env", "environment", "set", "headers", "http_headers", "query_params", "options", "oauth"];

/// The text without the secrets that it spells out.
pub fn withhold(text: &[u8], is_json: bool) -> Vec<u8> {
    let mut shown = text.to_vec();
    let (comments, tokens): (Vec<_>, Vec<_>) =
        tokens(text, is_json).partition(|token| token.kind == Kind::Comment);
    for Token { at, .. } in comments {
        if credentials::shows_credential(&text[at.clone()]) {
            shown[at].fill(b' ');
        }
    }
    let inner = |token: &Token| &text[token.inner.clone()];
    let is_table = |name: &Token| TABLES.iter().any(|it| it.as_bytes() == inner(name));
    // For each open bracket that has a name, whether that is a table's. TOML's headers have none.
    let mut brackets: Vec<Option<bool>> = Vec::new();
    let (mut is_section_table, mut last_comma) = (false, None);
    for (index, token) in tokens.iter().enumerate() {
        let before = &tokens[..index];
        match token.kind {
            Kind::Open => {
                brackets.push(key(before).next().map(is_table));
                last_comma = None;
            }
            Kind::Close => {
                let is_header = brackets.pop() == Some(None) && brackets.is_empty();
                if is_header {
                    is_section_table = before.last().is_some_and(is_table);
                }
            }
            Kind::Comma if shown[token.at.start] == b',' => last_comma = Some(token),
            Kind::String => {
                let around = brackets.last().map_or(is_section_table, |it| *it == Some(true));
                let is_in_table = key(before).nth(1).map_or(around, is_table);
                let is_secret = |name: &Token| {
                    !value::is_reference(inner(token))
                        && credentials::is_secret_variable(inner(name), inner(token))
                };
                let is_option = |it: &Token| inner(it).starts_with(b"-");
                if is_in_table && key(before).next().is_some_and(is_secret) {
                    let start = key(before).last().unwrap_or(token).at.start;
                    shown[start..token.at.end].fill(b' ');
                    let next = tokens.get(index + 1).filter(|next| next.kind == Kind::Comma);
                    if let Some(comma) = next.or(last_comma.filter(|_| !brackets.is_empty())) {
                        shown[comma.at.start] = b' ';
                    }
                } else if let [.., option, Token { kind: Kind::Comma, .. }] = before
                    && is_option(option)
                    && !is_option(token)
                    && is_secret(option)
                    && credentials::in_code(inner(token)).next().is_none()
                {
                    cross_out(&mut shown[token.inner.clone()], 0..token.inner.len());
                } else {
                    for secret in credentials::in_code(inner(token)) {
                        cross_out(&mut shown[token.inner.clone()], secret);
                    }
                }
            }
            _ => {}
        }
    }
    shown
}

/// The parts of the dotted key that these tokens end by assigning to, from the last to the first.
fn key(before: &[Token]) -> impl Iterator<Item = &Token> {
    before.rchunks_exact(2).enumerate().map_while(|(index, pair)| {
        let sign = if index == 0 { Kind::Assign } else { Kind::Dot };
        let is_name = matches!(pair[0].kind, Kind::Word | Kind::String);
        (is_name && pair[1].kind == sign).then_some(&pair[0])
    })
}

/// Crosses out a part of a string's contents, and leaves its escapes valid.
fn cross_out(string: &mut [u8], secret: Range<usize>) {
    let mut escape_end = 0;
    for index in 0..secret.end {
        match string[index..] {
            _ if index < escape_end => {}
            [b'\\', b'u', ..] => escape_end = index + 6,
            [b'\\', ..] => escape_end = index + 2,
            [byte, ..] if index >= secret.start && !b"\"' \t\r\n".contains(&byte) => {
                string[index] = b'x';
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn shown(text: &str, is_json: bool) -> String {
        let shown = String::from_utf8(withhold(text.as_bytes(), is_json)).unwrap();
        assert_eq!(shown.len(), text.len());
        shown.replace(' ', "")
    }

    #[test]
    fn a_secret_entry_goes_with_its_comma_and_any_other_credential_is_crossed_out() {
        for (text, expected) in [
            (
                r#"{"env":{"A_KEY":"s","B":"b","C_KEY":"s","D_KEY":"s"},"e":1}"#,
                r#"{"env":{"B":"b"},"e":1}"#,
            ),
            (r#"{"a":1,"headers":{/* c */"Cookie":"s\"s"}}"#, r#"{"a":1,"headers":{/*c*/}}"#),
            (r#"{"env":{"A_KEY":"${A:-s}","B_KEY":"$ecret"}}"#, r#"{"env":{}}"#),
            ("{\n// \"A_TOKEN\": \"hunter2\"\n}", "{\n\n}"),
            (r#"{"env":{"A_KEY":"half"#, r#"{"env":{"#),
            (r#"["--api-key","s\n\u00e9s","-v"]"#, r#"["--api-key","x\n\u00e9x","-v"]"#),
            (r#"["-e","A_TOKEN=hunter2"]"#, r#"["-e","A_TOKEN=xxxxxxx"]"#),
            (r#"{"url":"https://a/?api_key=hunter2"}"#, r#"{"url":"https://a/?api_key=xxxxxxx"}"#),
        ] {
            assert_eq!(shown(text, true), expected);
        }
        for (text, expected) in [
            ("a=[1,2]\n[m.'env']\nA_KEY='''s\ns'''\nB='b'", "a=[1,2]\n[m.'env']\n\nB='b'"),
            ("[env]\nA=[1,2]\nA_KEY='s'\n[m]\nenv_key='A'", "[env]\nA=[1,2]\n\n[m]\nenv_key='A'"),
            ("m={a=1,env.A_KEY='s'}\nm.http_headers.api-key='s'", "m={a=1}\n"),
            ("a=1 # A_TOKEN = 'hunter2'\r\n", "a=1\r\n"),
        ] {
            assert_eq!(shown(text, false), expected);
        }
    }

    #[test]
    fn references_and_settings_that_only_name_a_secret_stay() {
        for text in [
            r#"{"headers":{"Authorization":"Bearer ${T}","A-Key":"$A_1","B-Key":"{file:~/b}"}}"#,
            r#"{"env":{"A_KEY_FILE":"a","USE_AUTH":"true"},"firstTokenDate":"2025"} // mine"#,
            r#"{"args":["-e","GITHUB_TOKEN","--no-auth","-v","--key","/etc/key"]}"#,
            "bearer_token_env_var='A'\nenv_http_headers={X-Key='A'}",
        ] {
            assert_eq!(withhold(text.as_bytes(), text.starts_with('{')), text.as_bytes(), "{text}");
        }
    }

    proptest! {
        #[test]
        fn any_text_keeps_its_length(
            text in r#"(env|A_KEY|--key|Bearer |[\]\[{}:=,.#/*"'\\u \né]){0,40}"#,
            is_json: bool,
        ) {
            prop_assert_eq!(withhold(text.as_bytes(), is_json).len(), text.len());
        }
    }
}
