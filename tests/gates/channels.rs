//! `taintfs send`.

use crate::client::*;
use crate::common::{Level, Outcome, Run, Workspace, contents, dir};

fn send(ws: &Workspace, args: &[&str], message: &[u8]) -> Outcome {
    ws.taintfs(&["send", "--session", SESSION]).args(args).with_input(message)
}

#[test]
fn every_pair_of_taint_and_channel() {
    for taint in Level::ALL {
        let ws = workspace("");
        raise(&ws, taint);
        for level in Level::ALL {
            let name = format!("{}-chat", dir(level));
            let outcome = send(&ws, &[&name], b"hello");
            if level >= taint {
                assert_eq!((outcome.ok(), record(&ws, &name)), ("".into(), "hello".into()));
            } else {
                assert_has(&outcome.fails(), &format!("taint is {taint}"));
                assert_eq!(record(&ws, &name), "");
            }
            assert_eq!(ws.taint(SESSION), taint);
        }
    }
}

#[test]
fn a_recipient_lowers_the_level_however_the_name_is_spelled_and_never_raises_it() {
    let ws = workspace("");
    send(&ws, &["internal-chat", "--to", "U1"], b"public\n").ok();
    raise(&ws, Level::Internal);
    for name in ["U1", "u1", "@U1", " U1", "U2,U1", "U2\nU1", "U1/", "Ｕ1", ""] {
        send(&ws, &["internal-chat", "--to", name], b"leak\n").fails();
    }
    send(&ws, &["internal-chat", "--to", "U2"], b"internal\n").ok();
    send(&ws, &["public-chat", "--to", "Boss"], b"leak\n").fails();
    assert_eq!(record(&ws, "internal-chat"), "U1: public\nU2: internal\n");
    assert_eq!(record(&ws, "public-chat"), "");
}

#[test]
fn a_raise_that_comes_after_the_command_has_started_counts() {
    let ws = workspace("");
    let script = "{ echo harmless; sleep 0.5; cat confidential/file; } | taintfs send";
    assert_has(&ws.run(&[], &format!("{script} public-chat")).fails(), "refused");
    assert_eq!(record(&ws, "public-chat"), "");
    ws.run(&[], &format!("{script} confidential-chat")).ok();
    let whole = format!("harmless\n{}", contents(Level::Confidential));
    assert_eq!(record(&ws, "confidential-chat"), whole);
}

#[test]
fn a_message_that_was_on_its_way_during_a_reset_is_not_judged_as_public() {
    let ws = workspace("");
    raise(&ws, Level::Restricted);
    let store = taintfs::enforce::state::Store::open(&ws.state()).unwrap();
    let client = taintfs::serve::control::Client::connect(&store, &SESSION.parse().unwrap())
        .unwrap()
        .unwrap();
    let sources = taintfs::load::config::Sources::from_env(Some(ws.policy()));
    let post = taintfs::serve::control::Post {
        sources,
        channel: "public-chat".into(),
        to: None,
        length: 4,
    };
    client.ask::<()>(&taintfs::serve::control::Request::Send(Box::new(post))).unwrap();
    ws.reset(SESSION);
    assert_has(&client.upload::<()>(b"leak").unwrap_err().to_string(), "reset");
    send(&ws, &["public-chat"], b"fresh").ok();
    assert_eq!(record(&ws, "public-chat"), "fresh");
}

#[test]
fn a_message_arrives_whole_or_not_at_all() {
    let ws = workspace("");
    let mut message: Vec<u8> = (0..=255).cycle().take((16 << 20) + 1).collect();
    assert_has(&send(&ws, &["public-chat"], &message).fails(), "over 16 MiB");
    message.pop();
    send(&ws, &["public-chat"], &message).ok();
    assert!(std::fs::read(ws.root().join("public-chat.record")).unwrap() == message);
}

#[test]
fn a_commands_failure_is_reported_but_its_output_is_not() {
    let ws = workspace("");
    script(&ws, "deliver.sh", "echo channel-data; echo channel-data >&2; exit 3");
    let outcome = send(&ws, &["restricted-chat"], &[0; 1 << 20]);
    assert_lacks(&format!("{outcome:?}"), "channel-data");
    assert_has(&outcome.fails(), "exit status: 3");
    assert_has(&send(&ws, &["absent"], b"").fails(), "taintfs.deliver");
}
