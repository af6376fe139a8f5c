//! Reading a key from an agent's `.env` file.

/// The last value that a `.env` file gives `name`. A key or a URL holds no space or quote.
pub fn assigned_value<'t>(text: &'t str, name: &str) -> Option<&'t str> {
    let value = |line: &'t str| {
        let (left, right) = line.split_once('=')?;
        let left = left.trim_start_matches('\u{feff}').trim();
        let is_named = left.strip_prefix("export ").unwrap_or(left).trim_start() == name;
        let ends = |c: char| c.is_whitespace() || c.is_control() || "\"'".contains(c);
        is_named.then(|| right.trim_start().trim_start_matches(['"', '\'']).split(ends).next())?
    };
    text.lines().rev().find_map(value).filter(|it| !it.is_empty() && !it.starts_with('#'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_as_people_write_it() {
        for text in
            ["K=v", "\u{feff}K=v\r\n", "export K = \"v\" # mine", "K=old\nK='v'\n#K=no\nKK=x"]
        {
            assert_eq!(assigned_value(text, "K"), Some("v"), "{text}");
        }
        assert_eq!(assigned_value("K= # none\nOTHER=v", "K"), None);
    }
}
