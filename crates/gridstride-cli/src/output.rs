//! What a command prints.

use std::io::{self, Write};

/// A command's result, for programs and for people.
pub struct Report {
    pub json: serde_json::Value,
    /// A label and a text for each line.
    pub summary: Vec<(String, String)>,
}

impl Report {
    pub fn new<'a>(
        json: serde_json::Value,
        summary: impl IntoIterator<Item = (&'a str, String)>,
    ) -> Self {
        Self {
            json,
            summary: summary.into_iter().map(|(label, text)| (label.to_owned(), text)).collect(),
        }
    }

    /// One whose lines have no labels.
    pub fn text(json: serde_json::Value, text: &str) -> Self {
        Self::new(json, text.lines().map(|line| ("", line.to_owned())))
    }

    pub fn print(&self, as_json: bool) -> io::Result<()> {
        let mut out = io::stdout().lock();
        let width = self.summary.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
        let printed = match as_json {
            true => writeln!(out, "{:#}", self.json),
            false if width == 0 => self.summary.iter().try_for_each(|it| writeln!(out, "{}", it.1)),
            false => self
                .summary
                .iter()
                .try_for_each(|(label, text)| writeln!(out, "{label:width$}  {text}")),
        };
        // A reader that has seen enough, such as `head`, is no failure.
        printed.or_else(
            |error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) },
        )
    }
}

/// A time with three digits and a fitting unit.
pub fn duration(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (unit, name) = units.into_iter().find(|(unit, _)| seconds >= *unit).unwrap_or(units[2]);
    let value = seconds / unit;
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$} {name}")
}

/// A count with its noun, as in `1 row` and `4,096 rows`.
pub fn count(number: usize, one: &str, many: &str) -> String {
    format!("{} {}", indicatif::HumanCount(number as u64), if number == 1 { one } else { many })
}
