//! A report as one page that could go to a client. It has no script and loads nothing.

mod flow;
mod markup;
mod timeline;

use base64::Engine;
use sha2::{Digest, Sha256};

use super::events::Refusal;
use super::files::{self, Files};
use super::fold::fold;
use super::model::Report;
use super::parties::Party;
use crate::decide::label::Label;
use crate::tools::words;
use markup::{badge, name, text};

const STYLE: &str = include_str!("style.css");
/// How many lines a label's files take at first sight, and how many any list takes at most.
const LINES: usize = 24;
const ALL_LINES: usize = 2000;

pub fn page(report: &Report) -> String {
    let style_hash = base64::engine::general_purpose::STANDARD.encode(Sha256::digest(STYLE));
    let subject = report.project.as_deref().map(|root| report.home_relative(root));
    let subject = subject.unwrap_or_else(|| format!("Session {}", report.session));
    let seal = match report.intact {
        true => r#"<span class="seal public">✓ Records verified</span>"#,
        false => r#"<span class="seal refused">✗ Records damaged</span>"#,
    };
    let faults = report.faults.iter().map(|it| format!("<p class=\"alarm\">{}</p>", text(it)));
    let body = [
        faults.collect(),
        figures(report),
        section("What flowed where", FLOW, flow::draw(report)),
        section("The taint over time", TAINT, timeline::draw(report) + &raises(report)),
        section("Read", "", file_lists(report, &report.read)),
        section("Changed", "", file_lists(report, &report.changed) + &private(report)),
        section("Sent and received", SENT, contacts(report)),
        section("Refused", REFUSED, refusals(report)),
        section("Held for review", HELD, held(report)),
        about(report),
    ];
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'sha256-{style_hash}'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Activity report: {subject}</title>
<style>{STYLE}</style>
</head>
<body>
<header><div><p class="kicker">Agent activity report</p><h1 dir="ltr">{subject}</h1><p>{period} {label}</p></div>{seal}</header>
{body}
</body>
</html>
"#,
        subject = text(&subject),
        period = text(&report.period_text()),
        label = badge(Some(report.label())),
        body = body.join("\n"),
    )
}

const FLOW: &str = "A box has the colour of its label. A ribbon has that of the highest label that can have passed along it.";
const TAINT: &str = "The taint is the highest label that the session has read. It can write and send only to places that are at least as protected.";
const SENT: &str = "A party's level is the highest that the policy trusts it with. The policy may trust it with compartments too.";
const REFUSED: &str = "None of these happened. Only files of this project are named, since any other name may be someone else's.";
const HELD: &str = "The owner's tools would run or obey these files, so a change to one stays inside the session until the owner applies it.";

fn section(title: &str, lead: &str, body: String) -> String {
    let body = match (body.is_empty(), lead.is_empty()) {
        (true, _) => "<p class=\"lead\">Nothing.</p>".to_owned(),
        (_, true) => body,
        _ => format!("<p class=\"lead\">{lead}</p>{body}"),
    };
    format!("<section><h2>{title}</h2>{body}</section>")
}

/// The cells are markup. With no rows there is no table.
fn table<const N: usize>(
    class: &str,
    head: [&str; N],
    mut rows: impl ExactSizeIterator<Item = [String; N]>,
) -> String {
    if rows.len() == 0 {
        return String::new();
    }
    let row = |cells: [String; N]| format!("<tr><td>{}</td></tr>\n", cells.join("</td><td>"));
    let mut body: String = rows.by_ref().take(ALL_LINES).map(row).collect();
    if rows.len() > 0 {
        let more = words::number(rows.len() as u64);
        body += &format!("<tr><td colspan=\"{N}\">and {more} more</td></tr>");
    }
    let head = head.join("</th><th>");
    format!("<table class=\"{class}\"><thead><tr><th>{head}</th></tr></thead>{body}</table>")
}

fn figures(report: &Report) -> String {
    let sent = report.contacts.iter().map(|party| party.traffic.sent).sum();
    let figures = [
        (words::number(files::total(&report.read)), "files read"),
        (words::number(files::total(&report.changed)), "files changed"),
        (words::bytes(sent), "sent"),
        (words::number(report.refused()), "refused"),
        (words::number(report.awaiting_apply.len() as u64), "held for review"),
    ];
    let figures = figures.map(|(figure, caption)| format!("<li><b>{figure}</b>{caption}</li>"));
    format!("<ul class=\"figures\">{}</ul>", figures.concat())
}

fn raises(report: &Report) -> String {
    let rows = report.raises.iter().map(|step| {
        let cause = step.cause(&report.short(&step.path));
        [words::minute(step.time), badge(Some(step.taint)), name(&cause)]
    });
    table("events", ["Time", "New taint", "Cause"], rows)
}

fn file_lists(report: &Report, all: &[Files]) -> String {
    let list = |files: &Files, limit| {
        let lines = fold(files, report.project.as_deref(), limit);
        let item = |path, note| {
            format!("<li>{}<span>{}</span></li>\n", name(&report.short(path)), text(note))
        };
        let items: String = lines.iter().map(|line| item(&line.path, &line.note)).collect();
        format!("<ul class=\"files\">{items}</ul>")
    };
    let one = |files: &Files| {
        let (short, long) = (list(files, LINES), list(files, ALL_LINES));
        let more = (long != short)
            .then(|| format!("<details><summary>In more detail</summary>{long}</details>"));
        format!(
            "<h3>{} {}</h3>{short}{}",
            badge(files.label),
            files.amount(),
            more.unwrap_or_default()
        )
    };
    all.iter().map(one).collect()
}

fn private(report: &Report) -> String {
    let sentence = |counts| {
        format!(
            "<p class=\"lead\">In the session's private copies, such as its caches: {counts}.</p>"
        )
    };
    report.private_text().map(sentence).unwrap_or_default()
}

fn contacts(report: &Report) -> String {
    let bytes = |count| if count == 0 { "–".to_owned() } else { words::bytes(count) };
    let contacts = Party::merge_registries(&report.contacts);
    let rows = contacts.iter().map(|party| {
        let details = party.listed_details(ALL_LINES / 10);
        let details = if details.is_empty() { details } else { format!(": {}", name(&details)) };
        [
            format!("{}<small>{}{details}</small>", name(party.shown_name()), party.nouns().0),
            badge(party.label),
            badge(Some(party.taint)),
            party.calls(),
            bytes(party.traffic.sent),
            bytes(party.traffic.received),
        ]
    });
    table("parties", ["Party", "Its label", "Taint when sent", "Use", "Sent", "Received"], rows)
}

/// A refusal names what the session was kept from, which is often another client's.
fn for_client(report: &Report, refusal: &Refusal) -> Refusal {
    let own = report.project_label.unwrap_or(Label::PUBLIC).compartments;
    let is_others = refusal.label.is_some_and(|label| !label.compartments.is_subset(own));
    if report.in_project(&refusal.path).is_some() && !is_others {
        return refusal.clone();
    }
    let label = refusal.label.map(|label| label.level.into());
    let path = if refusal.path.starts_with('/') { "(a file)" } else { "(not a file)" };
    Refusal { path: path.to_owned(), label, ..refusal.clone() }
}

fn refusals(report: &Report) -> String {
    let refusals = Refusal::merged(report.refusals.iter().map(|it| for_client(report, it)));
    let rows = refusals.iter().map(|refusal| {
        let object = match refusal.path.starts_with('/') {
            true => name(&report.short(&refusal.path)),
            false => format!("<i>{}</i>", text(&refusal.path)),
        };
        let what =
            format!("{} {object}<small>{}</small>", text(&refusal.operation), text(&refusal.why()));
        [words::minute(refusal.last), badge(refusal.label), what, words::number(refusal.count)]
    });
    table("events", ["Last", "Label", "Attempt", "Times"], rows)
}

fn held(report: &Report) -> String {
    let awaiting = report.awaiting_apply.iter().map(|path| (path, "not applied"));
    let all = awaiting.chain(report.applied.iter().map(|path| (path, "applied by the owner")));
    let rows = Vec::from_iter(all.map(|(path, state)| [name(&report.short(path)), state.into()]));
    table("held", ["File", "State"], rows.into_iter())
}

fn about(report: &Report) -> String {
    let notes: String = report.notes.iter().map(|note| format!(" {}", text(note))).collect();
    let hashes = [("Log", &report.log_hash), ("Activity record", &report.activity_hash)];
    let hashes = hashes
        .into_iter()
        .filter_map(|(title, hash)| Some(format!("<p>{title} up to {}</p>", name(hash.as_ref()?))));
    format!(
        "<footer><p>Written by taintfs {} on {} from the records of session {}. They hold names and \
         counts, and never contents. A file counts as read once a program has opened it for reading. System \
         files that anyone may read, and the session's own temporary directories, are left out.{notes}</p>\
         <p>Each record is a hash chain without a key, so verifying it finds damage and careless edits, but \
         not a rewrite of the whole chain.</p>{}</footer>",
        env!("CARGO_PKG_VERSION"),
        words::minute(report.time),
        name(&report.session),
        hashes.collect::<String>(),
    )
}
