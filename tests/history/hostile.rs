//! A damaged or hostile repository fails closed, says why, and harms nothing else.

use crate::*;

/// Defines `put(kind, bytes)`, which writes a loose object, and `pack(entries)`, which writes a pack of
/// `(type, header's tail, bytes)` with an index that is well formed.
const FORGE: &str = r#"
import hashlib, os, struct, zlib
def put(kind, data):
    data = b"%s %d\0" % (kind, len(data)) + data
    name = hashlib.sha1(data).hexdigest()
    os.makedirs(f".git/objects/{name[:2]}", exist_ok=True)
    open(f".git/objects/{name[:2]}/{name[2:]}", "wb").write(zlib.compress(data))
    return bytes.fromhex(name)
def commit(tree): put(b"commit", b"tree %s\nauthor a <a> 1 +0000\ncommitter a <a> 1 +0000\n\n" % tree.hex().encode())
def number(n): return bytes([n & 127 | 128]) + number(n >> 7) if n > 127 else bytes([n])
def name(n): return struct.pack(">I", n).rjust(20, b"\0")
def pack(entries):
    body, offsets = b"PACK" + struct.pack(">II", 2, len(entries)), []
    for kind, tail, data in entries:
        offsets.append(len(body))
        body += bytes([128 | kind << 4 | len(data) & 15]) + number(len(data) >> 4) + tail + zlib.compress(data)
    count = len(entries)
    index = b"\xfftOc" + struct.pack(">257I", 2, *[count] * 256) + b"".join(map(name, range(count)))
    index += bytes(4 * count) + struct.pack(f">{count}I", *offsets) + bytes(40)
    open(".git/objects/pack/p.pack", "wb").write(body + bytes(20))
    open(".git/objects/pack/p.idx", "wb").write(index)
def grow(old, new): return number(old) + number(new) + b"\x80" * (new >> 16)
"#;

fn forged(program: &str) -> String {
    format!("/usr/bin/python3 - <<'END'\n{FORGE}{program}\nEND")
}

/// `causes` are separated by `|`.
#[track_caller]
fn assert_fails_closed(damage: &str, causes: &str) {
    let ws = repository("");
    owner(&ws, "git init -q ../other; git -C ../other commit -qm unharmed --allow-empty");
    let object = owner(&ws, "git rev-parse HEAD | sed 's|..|.git/objects/&/|'");
    owner(&ws, damage);
    let script = format!("! cat {}; git -C ../other log", object.trim());
    assert_holds(
        &session(&ws, &["--session", "s", "--ceiling", "confidential"], &script).ok(),
        &["unharmed"],
    );
    let why = ws.ok(&["why", "--session", "s"]);
    assert_holds(&why, &["may hold anything"]);
    for text in [why, ws.taintfs(&["check"]).outcome().stdout] {
        assert!(causes.split('|').any(|cause| text.contains(cause)), "no {causes} in: {text}");
    }
}

#[test]
fn damaged_files() {
    let loose = format!("mkdir -p .git/objects/ab; NAME=.git/objects/ab/{}", "c".repeat(38));
    let table = [
        ("truncate -s 40 .git/index".to_owned(), "its index is damaged"),
        ("rm .git/index; mkfifo .git/index".to_owned(), "not a regular file"),
        ("truncate -s 100G .git/index".to_owned(), "over 512 MiB"),
        ("rm .git/config; mkfifo .git/config".to_owned(), "config cannot be read"),
        (format!("{loose}; : > $NAME"), "is damaged"),
        (format!("{loose}; truncate -s 100G $NAME"), "is damaged"),
        (format!("{loose}; mkfifo $NAME"), "not a regular file"),
        (format!("{loose}; ln -s /dev/zero $NAME"), "not a regular file"),
        (
            "git repack -q; chmod u+w .git/objects/pack/*; truncate -s 50 .git/objects/pack/*.pack"
                .to_owned(),
            "is damaged",
        ),
        (forged("commit(put(b'tree', b'100644 no end'))"), "is damaged"),
    ];
    for (damage, cause) in table {
        assert_fails_closed(&damage, cause);
    }
}

#[test]
fn a_tree_bomb_and_an_endless_path() {
    let bomb = "tree = put(b'tree', b'')
for _ in range(12): tree = put(b'tree', b''.join(b'40000 %d\\0' % n + tree for n in range(10)))
commit(tree)";
    // A slow machine reaches the limit on time first.
    assert_fails_closed(&forged(bomb), "too many paths|processor time");
    let deep = "tree = put(b'tree', b'')\nfor _ in range(2100): tree = put(b'tree', b'40000 a\\0' + tree)\ncommit(tree)";
    assert_fails_closed(&forged(deep), "over 4096 bytes");
}

#[test]
fn delta_bombs_and_cycles() {
    let base = "(2, b'', bytes(1 << 16))";
    assert_fails_closed(
        &forged(&format!("pack([{base}, (7, name(0), grow(1 << 16, 1 << 36))])")),
        "is damaged",
    );
    assert_fails_closed(
        &forged("pack([(7, name(1), grow(0, 0)), (7, name(0), grow(0, 0))])"),
        "is damaged",
    );
    let chain = "[(7, name(n), grow(1 << 26, 1 << 26)) for n in range(1, 1500)]";
    let slow = format!(
        "entries = [(1, b'', b'tree ' + b'0' * 40 + b'\\n' + bytes((1 << 16) - 46)), (7, name(0), grow(1 << 16, 1 << 26))] + {chain}\npack(entries)"
    );
    assert_fails_closed(&forged(&slow), "processor time");
}

#[test]
fn a_repaired_repository_is_usable_again_and_a_session_cannot_use_damage_as_cover() {
    let ws = repository("");
    owner(&ws, "git add legal; rm -r legal; echo '[' >> .git/config");
    session(&ws, CEILING, "rm .git/index").fails();
    assert!(ws.exists("internal/app/.git/index"));
    owner(&ws, "sed -i '$d' .git/config; git reset -q; git gc -q --prune=now");
    assert_usable(&ws);
}
