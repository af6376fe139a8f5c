//! The start of a push: the refs to change, and what follows them. See gitprotocol-pack(5).

use std::io::{self, BufRead};

use super::packet::{self, FLUSH};

/// Room for some 100,000 refs.
const MAX_BYTES: usize = 16 << 20;

#[derive(Debug, Default)]
pub struct Commands {
    /// All that was read, in packets.
    pub bytes: Vec<u8>,
    /// Empty if there is nothing to push.
    pub refs: Vec<String>,
    /// A push that only deletes has none.
    pub has_pack: bool,
}

impl Commands {
    pub fn read(from: &mut impl BufRead) -> io::Result<Self> {
        let (mut commands, mut has_options) = (Self::default(), false);
        while let Some(line) = commands.next_line(from)? {
            let (command, capabilities) = line.split_once('\0').unwrap_or((&line, ""));
            has_options |= capabilities.split_whitespace().any(|name| name == "push-options");
            let is_id = |id: &str| id.bytes().all(|byte| byte.is_ascii_hexdigit());
            match command.trim_end_matches('\n').split(' ').collect::<Vec<_>>()[..] {
                ["shallow", id] if is_id(id) => {}
                [old, new, name] if is_id(old) && is_id(new) => {
                    commands.has_pack |= new.bytes().any(|digit| digit != b'0');
                    commands.refs.push(name.to_owned());
                }
                _ => return Err(packet::malformed()),
            }
        }
        while has_options && commands.next_line(from)?.is_some() {}
        Ok(commands)
    }

    /// `None` at the end of a list, or if git has hung up without a word.
    fn next_line(&mut self, from: &mut impl BufRead) -> io::Result<Option<String>> {
        let Some(packet) = packet::read(from)? else {
            return if self.bytes.is_empty() { Ok(None) } else { Err(packet::malformed()) };
        };
        self.bytes.extend(&packet);
        if self.bytes.len() > MAX_BYTES {
            let limit = MAX_BYTES >> 20;
            return Err(io::Error::other(format!("the list of refs is over {limit} MiB")));
        }
        Ok((packet != FLUSH).then(|| String::from_utf8_lossy(packet::contents(&packet)).into()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// An empty line stands for a flush.
    fn framed(lines: &[impl AsRef<str>]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for line in lines.iter().map(AsRef::as_ref) {
            packet::write(&mut bytes, line.as_bytes()).unwrap();
            bytes.extend(if line.is_empty() { FLUSH } else { b"" });
        }
        bytes
    }

    #[test]
    fn the_commands_end_where_the_pack_begins() {
        let head = framed(&["shallow 1", "1 0 refs/a\0 push-options", "0 2 refs/b", "", "x", ""]);
        let all = [&head[..], b"PACK"].concat();
        let commands = Commands::read(&mut all.as_slice()).unwrap();
        assert_eq!((commands.bytes, commands.has_pack), (head, true));
        assert_eq!(commands.refs, ["refs/a", "refs/b"]);
        assert!(!Commands::read(&mut &*framed(&["1 00 refs/a", ""])).unwrap().has_pack);
    }

    #[test]
    fn a_certificate_a_cut_list_and_an_endless_one_are_errors() {
        let endless = vec![format!("0 1 {}", "a".repeat(60_000)); 300];
        for bytes in [framed(&["push-cert\0", ""]), framed(&["0 1 refs/a"]), framed(&endless)] {
            assert!(Commands::read(&mut bytes.as_slice()).is_err());
        }
    }

    proptest! {
        #[test]
        fn nothing_is_lost_or_added(
            lines in prop::collection::vec("|shallow 1|[01] [01] r(\0push-options)?|\\PC{1,9}", 0..6),
        ) {
            let all = framed(&lines);
            let mut rest = all.as_slice();
            if let Ok(commands) = Commands::read(&mut rest) {
                prop_assert_eq!([&commands.bytes[..], rest].concat(), all.clone());
            }
        }
    }
}
