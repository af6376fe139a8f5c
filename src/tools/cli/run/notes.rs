//! What `run` tells the owner as it ends.

use crate::enforce::changes::Listing;
use crate::enforce::session::retention::Expiring;
use crate::enforce::state::Name;
use crate::serve::control::RunSummary;
use crate::tools::cli::advice;

pub fn of(summary: &RunSummary, session: &Name) -> Vec<String> {
    let mut notes =
        Vec::from_iter(summary.cut_short.as_ref().map(|why| format!("ended because {why}")));
    if summary.is_stderr_lower {
        notes.extend(fixed_notes(summary, session));
    } else {
        notes.extend(refusal_note(summary, session));
    }
    if summary.staged_placeholders.count > 0 && !summary.is_stderr_lower {
        notes.push(format!(
            "git has staged or checked out the session's placeholder for:{}\nYour own file is unchanged, so `git checkout` or \
             `git reset --hard` would overwrite it, and `git commit -a` would commit it.",
            summary.staged_placeholders
        ));
    }
    notes.extend(summary.expiring.iter().map(expiry_note));
    if summary.held.count > 0 {
        notes.extend((!summary.is_stderr_lower).then(|| held_note(&summary.held, session)));
    } else if summary.kept {
        notes.push(format!(
            "private files were kept; resume with `taintfs run --session {session}`, or delete them \
             with `taintfs reset --session {session}`"
        ));
    }
    notes
}

fn held_note(held: &Listing, session: &Name) -> String {
    format!(
        "{} not reached your files:{held}\n\
         Review:  taintfs diff --session {session}\n\
         Then:    taintfs apply --session {session} PATH, or taintfs discard --session {session} PATH",
        held.counted("held change") + if held.count == 1 { " has" } else { " have" }
    )
}

/// It has no path and no count: the other session chose them, and may be above this run's stream.
fn expiry_note(Expiring { session, has_held_changes }: &Expiring) -> String {
    let with = if *has_held_changes { ", with its held changes" } else { "" };
    format!(
        "too many unnamed sessions have files; deleting the conversations and other private files of \
         session {session}{with}"
    )
}

fn refusal_note(summary: &RunSummary, session: &Name) -> Option<String> {
    let refusal = summary.refusal.as_ref()?;
    let level = refusal.label.map(|level| format!(" ({level})")).unwrap_or_default();
    let count = match summary.refusals {
        1 => String::new(),
        count => format!(" {count} requests, the last:"),
    };
    let reason = refusal.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
    let cause = summary.cause.as_ref().and_then(|cause| {
        Some(match cause.operation.as_str() {
            "run" => format!("The session started at {}. ", cause.label?),
            operation => format!("{operation} {} made the session {}. ", cause.path, cause.label?),
        })
    });
    let cure = summary.cure.as_ref().map(|cure| advice::of(cure, session.as_str()));
    let cure = cure.map(|cure| format!("\n         {cure}")).unwrap_or_default();
    Some(format!(
        "refused{count} {} {}{level}{reason}\n         {}See `taintfs why --session {session}`.{cure}",
        refusal.operation,
        refusal.path,
        cause.unwrap_or_default()
    ))
}

/// For a file that the session may not write: no name and no count, since it chooses both.
fn fixed_notes(summary: &RunSummary, session: &Name) -> impl Iterator<Item = String> {
    let refused = format!("something was refused. See `taintfs why --session {session}`.");
    let held = format!("changes are held. See `taintfs diff --session {session}`.");
    let notes = [(summary.refusals > 0, refused), (summary.held.count > 0, held)];
    notes.into_iter().filter_map(|(applies, note)| applies.then_some(note))
}
