//! Tables and JSON. Text that users chose never reaches the terminal as control codes.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::LazyLock;

use anyhow::Context;
use clap::ValueEnum;
use comfy_table::{CellAlignment, Table, presets};
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, SerializeOptions};
pub use purser_api_helpers::{latency_text as latency, printable, time_text as time};
use serde_json::Value;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Table,
    Json,
}

#[derive(clap::Args)]
pub struct OutputArgs {
    /// How to print; json is the API's own
    #[arg(short = 'o', long = "output", value_enum, default_value = "table", global = true)]
    pub format: Format,
}

impl OutputArgs {
    /// `name` is the message's full protobuf name.
    pub fn print<M: Message>(
        &self,
        name: &str,
        message: &M,
        as_text: impl FnOnce(&M) -> String,
    ) -> anyhow::Result<()> {
        match self.format {
            Format::Table => print(as_text(message)),
            Format::Json => print(format_args!("{:#}", json(name, message)?)),
        }
    }
}

/// Prints a message whose long list comes page by page, without holding the list.
pub struct JsonList {
    field: &'static str,
    item: &'static str,
    has_begun: bool,
}

impl JsonList {
    /// `item` is the full protobuf name of what the list in `field` holds.
    pub fn new(field: &'static str, item: &'static str) -> Self {
        Self { field, item, has_begun: false }
    }

    /// Prints and removes `items`, if there is a list.
    pub fn take(list: &mut Option<Self>, items: &mut Vec<impl Message>) -> anyhow::Result<()> {
        let (Some(list), mut out) = (list, io::BufWriter::new(io::stdout().lock())) else {
            return Ok(());
        };
        for item in items.drain(..) {
            let before = if std::mem::replace(&mut list.has_begun, true) {
                ",".into()
            } else {
                list.opening()
            };
            write!(
                out,
                "{before}\n    {}",
                format!("{:#}", json(list.item, &item)?).replace('\n', "\n    ")
            )?;
        }
        Ok(out.flush()?)
    }

    /// Prints the other fields of the message.
    pub fn finish(self, name: &str, message: &impl Message) -> anyhow::Result<()> {
        let mut rest = json(name, message)?;
        rest.as_object_mut().map(|fields| fields.remove(self.field));
        let before = if self.has_begun { "\n  ".into() } else { self.opening() };
        print(format_args!("{before}],{}", &format!("{rest:#}")[1..]))
    }

    fn opening(&self) -> String {
        format!("{{\n  \"{}\": [", self.field)
    }
}

/// Protobuf's JSON mapping, but with zeros written out and 64-bit integers as numbers, for `jq`.
pub fn json(name: &str, message: &impl Message) -> anyhow::Result<serde_json::Value> {
    static POOL: LazyLock<Result<DescriptorPool, String>> = LazyLock::new(|| {
        DescriptorPool::decode(purser_proto::DESCRIPTORS).map_err(|error| error.to_string())
    });
    let descriptor =
        POOL.as_ref().map_err(|error| anyhow::anyhow!("{error}"))?.get_message_by_name(name);
    let mut dynamic =
        DynamicMessage::new(descriptor.with_context(|| format!("no message is named {name}"))?);
    dynamic.transcode_from(message)?;
    let options =
        SerializeOptions::new().skip_default_fields(false).stringify_64_bit_integers(false);
    let mut json = dynamic.serialize_with_options(serde_json::value::Serializer, &options)?;
    blank_unavailable(&mut json);
    Ok(json)
}

/// A count that is unavailable is written out too, as null.
fn blank_unavailable(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(blank_unavailable),
        Value::Object(fields) => {
            if let Some(Value::Object(precisions)) = fields.get("precision").cloned() {
                let counts = precisions.keys().filter(|name| !["time", "mean"].contains(&&***name));
                counts.for_each(|name| _ = fields.entry(name).or_insert(Value::Null));
            }
            fields.values_mut().for_each(blank_unavailable);
        }
        _ => {}
    }
}

/// Like `println!`, which would panic when the reader of a pipe has left.
pub fn print(text: impl Display) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout().lock(), "{text}")?)
}

pub fn reader_left(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Puts lines under a text, with a blank one between.
pub fn under(text: String, lines: &[String]) -> String {
    if lines.is_empty() { text } else { format!("{text}\n\n{}", lines.join("\n")) }
}

/// Columns without borders, as kubectl prints them. A heading that begins with `>` aligns right.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(headings.map(|heading| heading.trim_start_matches('>')));
    table.add_rows(rows.into_iter().map(|row| row.map(|text| cell(&text))));
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 3));
        if heading.starts_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// Every row is padded to the widest, and some names have no limit.
fn cell(text: &str) -> String {
    const MAX_CHARACTERS: usize = 1000;
    match text.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => printable(&text[..end]) + "…",
        None => printable(text),
    }
}

/// Lines of `Name:  value`, without those that have no value.
pub fn facts(facts: &[(&str, String)]) -> String {
    let given = facts.iter().filter(|(_, value)| !value.is_empty());
    Vec::from_iter(
        given.map(|(name, value)| format!("{:12}{}", format!("{name}:"), printable(value))),
    )
    .join("\n")
}

pub fn or_dash(text: &str) -> &str {
    if text.is_empty() { "-" } else { text }
}

/// `2026-01-02T03:04:05Z`, or `-` if absent.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn latencies_have_three_digits() {
        let shown = [0.00084, 0.00125, 0.0009999, 12.0, 4321.0, 5e-9].map(latency);
        assert_eq!(shown, ["840µs", "1.25ms", "1.00ms", "12.0s", "4321s", "5.00ns"]);
    }

    #[test]
    fn a_cell_ends_after_1000_characters() {
        let longest = "é".repeat(1000);
        assert_eq!([cell(&longest), cell(&"é".repeat(1001))], [longest.clone(), longest + "…"]);
    }

    #[test]
    fn a_cell_cannot_move_the_cursor_or_add_a_row() {
        let shown = table(["NAME", ">N"], [["\x1b[2Jé\n\u{202e}".into(), "10".into()]]);
        assert_eq!(shown, "NAME                    N\n\\u{1b}[2Jé\\n\\u{202e}   10");
    }
}
