//! What flowed where: the labels that were read, the session, and the places that it wrote and sent to.

use super::markup::{class, clipped};
use crate::decide::label::Label;
use crate::tools::report::files::Files;
use crate::tools::report::model::Report;
use crate::tools::report::parties::Party;
use crate::tools::words;

/// A side shows no more boxes than this.
const BOXES: usize = 9;
const ROW: f64 = 52.0;
const BOX_HEIGHT: f64 = 44.0;
const WIDTH: f64 = 912.0;
const SOURCE_WIDTH: f64 = 210.0;
const SINK_WIDTH: f64 = 290.0;
const HUB_LEFT: f64 = 335.0;
const HUB_WIDTH: f64 = 160.0;

struct Node {
    title: String,
    note: String,
    label: Option<Label>,
    /// The highest label that can have passed along its ribbon.
    carried: Option<Label>,
    /// Files or calls.
    amount: u64,
}

impl Node {
    fn of(files: &Files, title: String, carried: Option<Label>) -> Self {
        Self { title, note: files.amount(), label: files.label, carried, amount: files.count() }
    }

    /// Amounts differ by orders of magnitude.
    fn thickness(&self) -> f64 {
        (4.0 + 4.5 * (self.amount.max(1) as f64).log10()).min(22.0)
    }
}

pub fn draw(report: &Report) -> String {
    let sources = report.read.iter().map(|it| Node::of(it, words::label(it.label), it.label));
    let changed = report.changed.iter();
    let changed =
        changed.map(|it| Node::of(it, format!("Files at {}", words::label(it.label)), it.taint));
    let contacts = Party::merge_registries(&report.contacts);
    let parties = contacts.iter().map(|party| Node {
        title: party.shown_name().to_owned(),
        note: party.amount(),
        label: party.label,
        carried: Some(party.taint),
        amount: party.traffic.calls,
    });
    let mut sinks = Vec::from_iter(changed.chain(parties));
    sinks.sort_by_key(|node| words::descending(node.carried));
    let (sources, sinks) = (limited(sources.collect()), limited(sinks));
    if sources.is_empty() && sinks.is_empty() {
        return String::new();
    }
    let height = ROW * sources.len().max(sinks.len()).max(2) as f64 + 24.0;
    let middle = height / 2.0 + 12.0;
    let thickness = |nodes: &[Node]| nodes.iter().map(|node| node.thickness() + 2.0).sum::<f64>();
    let hub_height = (thickness(&sources).max(thickness(&sinks)) + 20.0).max(84.0);

    let mut svg = String::new();
    for (nodes, left, width, caption) in [
        (&sources, 0.0, SOURCE_WIDTH, "Read"),
        (&sinks, WIDTH - SINK_WIDTH, SINK_WIDTH, "Changed or sent to"),
    ] {
        svg += &format!(r#"<text class="small" x="{left}" y="12">{caption}</text>"#);
        let mut port = middle - thickness(nodes) / 2.0;
        for (node, index) in nodes.iter().zip(0u8..) {
            let y = middle + ROW * (f64::from(index) - (nodes.len() - 1) as f64 / 2.0);
            let at_hub = port + node.thickness() / 2.0 + 1.0;
            port += node.thickness() + 2.0;
            svg += &match left < HUB_LEFT {
                true => ribbon(node, (width, y), (HUB_LEFT, at_hub)),
                false => ribbon(node, (HUB_LEFT + HUB_WIDTH, at_hub), (left, y)),
            };
            svg += &card(node, left, y, width);
        }
    }
    let (taint, centre) = (report.highest_taint(), HUB_LEFT + HUB_WIDTH / 2.0);
    svg += &format!(
        r#"<g class="{}" text-anchor="middle"><rect class="solid" x="{HUB_LEFT}" y="{:.1}" width="{HUB_WIDTH}" height="{hub_height:.1}" rx="12"/><text class="inverse title" x="{centre}" y="{}">Session, up to</text><text class="inverse" x="{centre}" y="{}">{}</text></g>"#,
        class(Some(taint)),
        middle - hub_height / 2.0,
        middle - 3.0,
        middle + 15.0,
        clipped(&taint.to_string(), 22),
    );
    format!(
        r#"<svg viewBox="0 0 {WIDTH} {height}" role="img" aria-label="What flowed where">{svg}</svg>"#
    )
}

fn limited(mut nodes: Vec<Node>) -> Vec<Node> {
    if nodes.len() > BOXES {
        let rest = nodes.split_off(BOXES - 1);
        nodes.push(Node {
            title: format!("{} more", words::number(rest.len() as u64)),
            note: "listed below".to_owned(),
            label: None,
            carried: rest.iter().filter_map(|node| node.carried).reduce(Label::join),
            amount: rest.iter().map(|node| node.amount).sum(),
        });
    }
    nodes
}

fn ribbon(node: &Node, (x1, y1): (f64, f64), (x2, y2): (f64, f64)) -> String {
    let (class, thickness, bend) = (class(node.carried), node.thickness(), (x1 + x2) / 2.0);
    format!(
        r#"<path class="ribbon {class}" stroke-width="{thickness:.1}" d="M{x1} {y1:.1}C{bend} {y1:.1} {bend} {y2:.1} {x2} {y2:.1}"/>"#
    )
}

fn card(node: &Node, left: f64, middle: f64, width: f64) -> String {
    let (top, x, letters) = (middle - BOX_HEIGHT / 2.0, left + 14.0, (width - 20.0) as usize);
    format!(
        r#"<g class="{}"><rect class="card" x="{}" y="{top}" width="{}" height="{BOX_HEIGHT}" rx="7"/><text class="title" x="{x}" y="{}">{}</text><text class="small" x="{x}" y="{}">{}</text></g>"#,
        class(node.label),
        left + 1.0,
        width - 2.0,
        middle - 3.0,
        clipped(&node.title, letters * 2 / 15),
        middle + 13.0,
        clipped(&node.note, letters * 5 / 28),
    )
}
