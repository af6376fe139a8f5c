//! The taint over time, above the moments at which the session read, changed, sent and was refused.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::markup::{class, clipped};
use crate::decide::label::Label;
use crate::decide::level::Level;
use crate::tools::report::files::Files;
use crate::tools::report::model::Report;
use crate::tools::words;

const LEFT: f64 = 118.0;
const WIDTH: f64 = 790.0;
const ROW: f64 = 26.0;
/// Where the lanes begin, below the levels.
const LANES: f64 = 4.0 * ROW + 30.0;
const LANE: f64 = 18.0;
/// Moments that are closer than this share a mark.
const MARK: f64 = 7.0;
const TICKS: u8 = 4;

struct Axis {
    start: Timestamp,
    seconds: f64,
}

impl Axis {
    fn x(&self, time: Timestamp) -> f64 {
        let part = time.duration_since(self.start).as_secs_f64() / self.seconds;
        LEFT + WIDTH * part.clamp(0.0, 1.0)
    }

    fn ticks(&self, bottom: f64) -> String {
        let format = match self.seconds {
            ..600.0 => "%H:%M:%S",
            ..86_400.0 => "%H:%M",
            _ => "%b %d %H:%M",
        };
        let tick = |index: u8| {
            let part = f64::from(index) / f64::from(TICKS);
            let offset = std::time::Duration::from_secs_f64(self.seconds * part);
            let time = words::local(self.start.checked_add(offset).unwrap_or(self.start), format);
            let anchor = match index {
                0 => "start",
                TICKS => "end",
                _ => "middle",
            };
            let (x, y) = (LEFT + WIDTH * part, bottom + 16.0);
            format!(
                r#"<path class="grid" d="M{x:.1} 8V{bottom}"/><text class="small" x="{x:.1}" y="{y}" text-anchor="{anchor}">{time}</text>"#
            )
        };
        (0..=TICKS).map(tick).collect()
    }
}

fn y(level: Level) -> f64 {
    22.0 + ROW * f64::from(Level::Restricted as u8 - level as u8)
}

pub fn draw(report: &Report) -> String {
    let Some((start, end)) = report.period else { return String::new() };
    let axis = Axis { start, seconds: end.duration_since(start).as_secs_f64().max(4.0) };
    let bottom = LANES + 4.0 * LANE - 6.0;
    let mut svg = axis.ticks(bottom);
    for level in Level::ALL {
        let y = y(level);
        svg += &format!(
            r#"<path class="grid" d="M{LEFT} {y}h{WIDTH}"/><text class="level {}" x="0" y="{}">{level}</text>"#,
            class(Some(level.into())),
            y + 4.0
        );
    }
    svg += &steps(report, &axis);

    let used = |all: &[Files]| {
        let entries = all.iter().flat_map(|files| files.entries.iter().map(|it| (files.label, it)));
        let times = entries.flat_map(|(label, it)| {
            [it.counts.first, it.counts.last].map(|at| (words::timestamp(at), label))
        });
        Vec::from_iter(times)
    };
    let sent =
        report.contacts.iter().flat_map(|it| it.times.iter().map(|&at| (at, Some(it.taint))));
    let refused = report.refusals.iter().map(|refusal| (refusal.last, None));
    let lanes = [
        ("Read", used(&report.read)),
        ("Changed", used(&report.changed)),
        ("Sent", sent.collect()),
        ("Refused", refused.collect()),
    ];
    for ((title, moments), index) in lanes.into_iter().zip(0u8..) {
        svg += &lane(title, &moments, &axis, LANES + LANE * f64::from(index));
    }
    format!(
        r#"<svg viewBox="0 0 912 {}" role="img" aria-label="The taint over time">{svg}</svg>"#,
        bottom + 22.0
    )
}

/// A band for each stretch at one taint.
fn steps(report: &Report, axis: &Axis) -> String {
    let changes = report.raises.iter().map(|step| (axis.x(step.time), step.taint));
    let starts = Vec::from_iter(std::iter::once((LEFT, report.first_taint())).chain(changes));
    let ends =
        starts.iter().skip(1).map(|(x, next)| (*x, Some(*next))).chain([(LEFT + WIDTH, None)]);
    let floor = y(Level::Public) + 10.0;
    let band = |(&(from, taint), (to, next)): (&(f64, Label), (f64, Option<Label>))| {
        let (top, class) = (y(taint.level), class(Some(taint)));
        let mut band = format!(
            r#"<g class="{class}"><path class="area" d="M{from:.1} {top}H{to:.1}V{floor}H{from:.1}z"/><path class="step" d="M{from:.1} {top}H{to:.1}"/>"#
        );
        if let Some(next) = next {
            band += &format!(r#"<path class="riser" d="M{to:.1} {top}V{}"/>"#, y(next.level));
        }
        let room = ((to - from) / 7.5) as usize;
        if !taint.compartments.is_empty() && room > 8 {
            let (x, y, names) = (from + 8.0, top - 7.0, clipped(&taint.to_string(), room));
            band += &format!(r#"<text class="level" x="{x:.1}" y="{y}">{names}</text>"#);
        }
        band + "</g>"
    };
    starts.iter().zip(ends).map(band).collect()
}

/// Where marks coincide, the highest level is drawn last.
fn lane(title: &str, moments: &[(Timestamp, Option<Label>)], axis: &Axis, y: f64) -> String {
    // The record has whole seconds. A mark stands at the end of its second, and so after its raise.
    let slot = |time: Timestamp| {
        let end = Timestamp::from_second(time.as_second() + 1).unwrap_or(time);
        ((axis.x(end) - LEFT).min(WIDTH - MARK) / MARK) as u16
    };
    let moments = moments.iter().filter(|(time, _)| time.as_second() >= axis.start.as_second());
    let marks =
        BTreeSet::from_iter(moments.map(|(time, label)| (label.map(|it| it.level), slot(*time))));
    let mark = |(level, slot): (Option<Level>, u16)| {
        let class =
            if title == "Refused" { "refused".into() } else { class(level.map(Into::into)) };
        let (x, y) = (LEFT + f64::from(slot) * MARK + 1.0, y - 6.0);
        format!(r#"<rect class="solid {class}" x="{x}" y="{y}" width="5" height="12" rx="2"/>"#)
    };
    let marks: String = marks.into_iter().map(mark).collect();
    format!(r#"<text class="small" x="0" y="{}">{title}</text>{marks}"#, y + 4.0)
}
