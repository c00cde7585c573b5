//! The last values of a stream's series, so that only their increase is counted.
//!
//! A baseline is kept for 35 days after its process was last heard, and a resent delta is recognised
//! for 15 minutes. What a process counted before it was first read goes into the totals. An increase
//! that may be over 5 minutes old stays out of the recent windows.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::window::MINUTE;
use crate::{Micros, Stored};

/// A process that is silent for longer, and then heard again, is counted again.
pub(super) const KEPT: Micros = 35 * 24 * 60 * MINUTE;
/// Go derives a process's start from the boot time, which moves when the clock is adjusted.
const START_JITTER: u64 = 2_000_000;

/// Series that are stored together, as one collection has them.
#[derive(Debug, Default)]
pub(super) struct Stream {
    /// The series in the order of their ids, each once.
    pub(super) series: Vec<Series>,
    pub(super) kept: Micros,
    /// Set if series can start again from zero with nothing to say so. Otherwise a lower value is
    /// an older one that came late.
    pub(super) resets: Option<Resets>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Resets {
    pub(super) process_start: Option<Micros>,
    /// Every series is here, so one that is missing was reset.
    pub(super) is_whole: bool,
}

#[derive(Debug)]
pub(super) struct Series {
    pub(super) id: u64,
    /// When it was zero.
    pub(super) start: Option<Micros>,
    /// Places in the collection's lists.
    pub(super) mapping: u32,
    pub(super) values: Range<u32>,
    /// The namespace of the resources that the series counts as violations, or empty.
    pub(super) namespace: Box<str>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Baseline {
    pub(super) read_at: Option<Micros>,
    process_start: Option<Micros>,
    /// Each id in order, with how many of the values are its.
    series: Vec<([u8; 8], u8)>,
    values: Vec<u64>,
    /// The series that the last collection lacked, in a stream that resets. A fall in one of them may
    /// be from before that collection, so it says nothing of the others.
    missed: BTreeSet<u64>,
}

impl Stored for Baseline {}

impl Baseline {
    /// Calls `on_rise` for each series that rose, and returns the new baseline. Its time is the old.
    pub(super) fn advance(
        &self,
        stream: &Stream,
        values: &[u64],
        mut on_rise: impl FnMut(&Series, &[u64]),
    ) -> Self {
        let process_start = stream.resets.and_then(|resets| resets.process_start);
        let restarted = (self.process_start.zip(process_start))
            .is_some_and(|(before, now)| now.abs_diff(before) > START_JITTER)
            // A reset zeroes every series, also those that have since climbed back.
            || stream.resets.is_some() && self.has_fallen(stream, values);

        let mut next = Self { read_at: self.read_at, process_start, ..Self::default() };
        let mut stored = self.entries().filter(|_| !restarted).peekable();
        let mut rise = Vec::new();
        for series in &stream.series {
            while let Some((id, old)) = stored.next_if(|(id, _)| *id < series.id) {
                next.carry_over(id, old, stream.resets);
            }
            let new = series.values_in(values);
            let old = (stored.next_if(|(id, _)| *id == series.id))
                .filter(|(id, old)| !(self.missed.contains(id) && is_lower(new, old)))
                .map_or(&[][..], |(_, old)| old);
            if is_lower(new, old) {
                next.push(series.id, old);
                continue;
            }
            new.clone_into(&mut rise);
            rise.iter_mut().zip(old).for_each(|(rise, old)| *rise -= old);
            if rise.iter().any(|rise| *rise > 0) {
                on_rise(series, &rise);
            }
            next.push(series.id, new);
        }
        stored.for_each(|(id, old)| next.carry_over(id, old, stream.resets));
        next
    }

    fn has_fallen(&self, stream: &Stream, values: &[u64]) -> bool {
        self.entries().filter(|(id, _)| !self.missed.contains(id)).any(|(id, old)| {
            let place = stream.series.binary_search_by_key(&id, |series| series.id);
            place.is_ok_and(|place| is_lower(stream.series[place].values_in(values), old))
        })
    }

    pub(super) fn len(&self) -> usize {
        self.series.len()
    }

    fn entries(&self) -> impl Iterator<Item = (u64, &[u64])> {
        let mut rest = self.values.as_slice();
        self.series.iter().map_while(move |(id, length)| {
            Some((u64::from_le_bytes(*id), rest.split_off(..usize::from(*length))?))
        })
    }

    /// Keeps a series that a collection lacks, unless that shows that it was reset.
    fn carry_over(&mut self, id: u64, values: &[u64], resets: Option<Resets>) {
        match resets {
            Some(Resets { is_whole: true, .. }) => return,
            Some(_) => _ = self.missed.insert(id),
            None => {}
        }
        self.push(id, values);
    }

    fn push(&mut self, id: u64, values: &[u64]) {
        self.series.push((id.to_le_bytes(), values.len() as u8));
        self.values.extend(values);
    }
}

fn is_lower(new: &[u64], old: &[u64]) -> bool {
    new.iter().zip(old).any(|(new, old)| new < old)
}

impl Series {
    pub(super) fn values_in<'a>(&self, values: &'a [u64]) -> &'a [u64] {
        &values[self.values.start as usize..self.values.end as usize]
    }
}
