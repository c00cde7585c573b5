//! How much of something has been counted, so that only the rest is counted when it comes again.

use prost::Message;

use super::{Record, RecordKind, tag, timed_id};
use crate::{Corrupt, DAY, Micros, SECOND};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Watermark {
    pub id: i64,
    owner: i64,
    /// An Event's count, 1 for a request, or the bytes of a file.
    pub level: u64,
}

impl Watermark {
    /// How long one is kept after it last rose.
    pub const KEPT: Micros = 7 * DAY;

    /// For what began at `time` in a namespace, and is told from all else by `names`.
    pub(crate) fn new(namespace: &str, time: Micros, names: &[&str], level: u64) -> Self {
        let id = timed_id(time.div_euclid(SECOND), tag(names));
        Self { id, owner: tag(&[namespace]), level }
    }

    /// The start of a file, which is known by how it begins, since rotation changes its name.
    pub fn of_file(beginning: &str) -> Self {
        Self { id: tag(&[beginning]) | i64::MIN, owner: 0, level: 0 }
    }

    #[must_use]
    pub fn at(self, level: u64) -> Self {
        Self { level, ..self }
    }

    /// The level, and when it was reached.
    pub fn level_in(record: &Record) -> Result<(u64, Micros), Corrupt> {
        Ok((u64::decode(&*record.value)?, record.last))
    }

    pub fn to_record(self, now: Micros) -> Record {
        let value = self.level.encode_to_vec();
        Record { owner: self.owner, ..Record::new(RecordKind::Watermark, self.id, now, value) }
    }
}
