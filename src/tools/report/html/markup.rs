//! The only ways in which a name gets into the page.

use quick_xml::escape::escape;

use crate::decide::label::Label;
use crate::tools::words;

/// Names are printable already, so what is left to escape is markup.
pub fn text(text: &str) -> String {
    escape(text).into_owned()
}

/// A name, which cannot reorder what stands beside it.
pub fn name(name: &str) -> String {
    format!("<code dir=\"ltr\">{}</code>", text(name))
}

/// The class that gives an element its level's colour.
pub fn class(label: Option<Label>) -> String {
    label.map_or("none".to_owned(), |label| label.level.name().to_ascii_lowercase())
}

pub fn badge(label: Option<Label>) -> String {
    format!(
        "<span class=\"badge {}\" dir=\"ltr\">{}</span>",
        class(label),
        text(&words::label(label))
    )
}

/// For a picture, where text does not wrap. The middle goes, since both ends tell names apart.
pub fn clipped(name: &str, limit: usize) -> String {
    let letters = Vec::from_iter(name.chars());
    if letters.len() <= limit {
        return text(name);
    }
    let (start, end) = (&letters[..limit / 2], &letters[letters.len() - (limit - 1) / 2..]);
    text(&String::from_iter(start.iter().chain(&['…']).chain(end)))
}
