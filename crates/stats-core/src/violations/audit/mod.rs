//! Finds the violations in audit events, as an API server or a log forwarder sends them.

mod event;
mod gke;

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use self::event::Event;
use super::Sighting;
use crate::history::Watched;
use crate::{MINUTE, Micros, Source};

/// An API server renews its Lease every 10 s, so a log with all writes is never silent for this long.
const TOLERANCE: Micros = MINUTE;
/// A forwarder's batch of Event Hubs messages is eight deep, counting lists and strings.
const MAX_DEPTH: usize = 10;
/// Each takes many times the memory of its shortest text.
const MAX_ITEMS: usize = 1_000_000;
const MAX_VIOLATIONS: usize = 100_000;
const API_SERVERS_START: &str = r#"{"kind":"Event","apiVersion":"audit.k8s.io/v1","#;
const STAGE_TIME: &str = r#""stageTimestamp":""#;
/// A line that an API server wrote has a violation only if it has one of these.
static MARKS: LazyLock<[Finder<'static>; 4]> = LazyLock::new(|| {
    [r#""status":"Failure""#, "/validation_failure", "/audit-violations", "failed-open."]
        .map(Finder::new)
});
static STAGE_TIME_FINDER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(STAGE_TIME));

pub struct AuditReader {
    cluster: String,
    batch: AuditBatch,
    /// The second of the last event, as it was written.
    second: String,
    violations: usize,
}

#[derive(Debug)]
pub struct AuditBatch {
    pub sightings: Vec<Sighting>,
    /// The times of all events.
    pub watched: Watched,
    pub taken: u64,
    pub refused: u64,
    /// Why the first was refused. It never quotes the input.
    pub problem: Option<String>,
}

/// What forwarders put around an event. It has no fields in common with one that matter here.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    /// An EventList, an Event Hubs message, or a CloudWatch subscription's batch.
    #[serde(borrow, alias = "records", alias = "logEvents")]
    items: Option<&'a RawValue>,
    /// A CloudWatch event, or a line of a file that was followed.
    #[serde(borrow, alias = "@message")]
    message: Option<&'a RawValue>,
    #[serde(borrow)]
    log: Option<&'a RawValue>,
    /// An AKS record.
    #[serde(borrow)]
    properties: Option<&'a RawValue>,
    #[serde(borrow)]
    proto_payload: Option<&'a RawValue>,
    #[serde(borrow)]
    stage: Option<&'a RawValue>,
}

impl AuditReader {
    pub fn new(cluster: &str) -> Self {
        let watched = Watched::new(cluster, Source::Audit.name(), TOLERANCE);
        let batch =
            AuditBatch { sightings: Vec::new(), watched, taken: 0, refused: 0, problem: None };
        Self { cluster: cluster.into(), batch, second: String::new(), violations: 0 }
    }

    /// Takes JSON lines, or else JSON that is spread over lines.
    pub fn read_text(&mut self, text: &str) {
        let first = text.lines().map(str::trim).find(|it| !it.is_empty()).unwrap_or_default();
        if !first.ends_with(['{', '[']) {
            return text.lines().for_each(|line| self.read_line(line));
        }
        for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
            match value {
                Ok(value) => self.read(value.get(), 0),
                Err(error) => return self.refuse(&malformed(&error)),
            }
        }
    }

    pub fn read_line(&mut self, line: &str) {
        let line = line.trim().trim_start_matches('\u{feff}');
        if !line.is_empty() {
            self.read(line, 0);
        }
    }

    pub fn refuse(&mut self, problem: &str) {
        self.batch.refused += 1;
        self.batch.problem.get_or_insert_with(|| problem.into());
    }

    pub fn violations(&self) -> usize {
        self.violations
    }

    pub fn finish(self) -> AuditBatch {
        self.batch
    }

    fn read(&mut self, json: &str, depth: usize) {
        if depth > MAX_DEPTH {
            self.refuse("its envelopes are nested too deeply");
        } else if !self.pass_over(json)
            && let Err(error) = self.unwrap(json, depth)
        {
            self.refuse(&malformed(&error));
        }
    }

    /// Nearly all events have no violation, and searching them is far cheaper than parsing them.
    fn pass_over(&mut self, json: &str) -> bool {
        if !(json.starts_with(API_SERVERS_START) && json.ends_with('}'))
            || MARKS.iter().any(|it| it.find(json.as_bytes()).is_some())
        {
            return false;
        }
        let after =
            STAGE_TIME_FINDER.find(json.as_bytes()).map(|at| &json[at + STAGE_TIME.len()..]);
        after.and_then(|it| it.split_once('"')).is_some_and(|(time, _)| self.take_at(time))
    }

    fn unwrap(&mut self, json: &str, depth: usize) -> serde_json::Result<()> {
        if json.starts_with('[') {
            // A list of these takes no memory.
            if serde_json::from_str::<Vec<IgnoredAny>>(json)?.len() > MAX_ITEMS {
                self.refuse("a list has over a million items");
                return Ok(());
            }
            serde_json::from_str::<Vec<&RawValue>>(json)?
                .iter()
                .for_each(|it| self.read(it.get(), depth + 1));
        } else if json.starts_with('"') {
            self.read(serde_json::from_str::<Cow<'_, str>>(json)?.trim(), depth + 1);
        } else if json.starts_with(API_SERVERS_START) {
            self.take(&serde_json::from_str(json)?);
        } else {
            let Envelope { items, message, log, properties, proto_payload, stage } =
                serde_json::from_str(json)?;
            match (stage, proto_payload, items.or(properties).or(log).or(message)) {
                (Some(_), ..) => self.take(&serde_json::from_str(json)?),
                (_, Some(_), ..) => self.take(&serde_json::from_str::<gke::Entry>(json)?.into()),
                (.., Some(inner)) => self.read(inner.get(), depth + 1),
                _ => self.refuse("it is not an audit event"),
            }
        }
        Ok(())
    }

    fn take(&mut self, event: &Event) {
        if self.violations >= MAX_VIOLATIONS {
            self.refuse("one request holds at most 100000 violations");
        } else if self.take_at(&event.stage_timestamp) {
            let sighting = event.sighting(&self.cluster);
            self.violations += sighting.as_ref().map_or(0, |it| it.violations.len());
            self.batch.sightings.extend(sighting);
        } else {
            self.refuse("an audit event lacks a valid stageTimestamp");
        }
    }

    /// Counts an event, unless its time is not one.
    fn take_at(&mut self, time: &str) -> bool {
        let second = time.get(.."2006-01-02T15:04:05".len()).unwrap_or("?");
        if second != self.second {
            let Some(time) = super::time(time) else { return false };
            self.batch.watched.add(time);
            second.clone_into(&mut self.second);
        }
        self.batch.taken += 1;
        true
    }
}

/// The error's own text may quote a request's body.
fn malformed(error: &serde_json::Error) -> String {
    let what = if error.is_data() {
        "a field has the wrong type"
    } else if error.is_eof() {
        "it is cut short"
    } else {
        "it is not JSON"
    };
    format!("{what}, at column {}", error.column())
}
