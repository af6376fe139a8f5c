//! The line of a scalar, which serde_yaml does not report.

use std::borrow::Cow;
use std::collections::VecDeque;

use foldhash::HashMap;
use granit_parser::ScalarStyle::{Folded, Literal};
use granit_parser::{Event, Parser};

pub(super) struct Lines<'t> {
    text: &'t str,
    ends: Vec<usize>,
    /// The lines of each scalar that is not a slice of the text. Most policies never need this.
    values: Option<HashMap<Cow<'t, str>, VecDeque<usize>>>,
}

impl<'t> Lines<'t> {
    pub fn new(text: &'t str) -> Self {
        let ends = memchr::memchr2_iter(b'\n', b'\r', text.as_bytes());
        let ends = ends.filter(|&at| text.get(at..at + 2) != Some("\r\n")).collect();
        Self { text, ends, values: None }
    }

    /// For a scalar that is a slice of the text.
    pub fn of_offset(&self, offset: usize) -> usize {
        self.ends.partition_point(|&end| end < offset) + 1
    }

    /// For any other: the next line with that value, from line `from` on. A parser that reports
    /// positions finds it. It has no say in what the policy means.
    pub fn of_value(&mut self, value: &str, from: usize) -> usize {
        let values = self.values.get_or_insert_with(|| {
            let mut values = HashMap::<_, VecDeque<_>>::default();
            for (event, span) in Parser::new_from_str(self.text).map_while(Result::ok) {
                if let Event::Scalar { value, style, .. } = event
                    && (matches!(value, Cow::Owned(_))
                        || matches!(style, Literal { .. } | Folded { .. }))
                {
                    values.entry(value).or_default().push_back(span.start.line());
                }
            }
            values
        });
        let next = |lines: &mut VecDeque<_>| {
            std::iter::from_fn(|| lines.pop_front()).find(|&line| line >= from)
        };
        values.get_mut(value).and_then(next).unwrap_or(from)
    }
}
