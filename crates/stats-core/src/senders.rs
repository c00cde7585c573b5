//! Recognises resent batches, in bounded space.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::window::MINUTE;
use crate::{Micros, Origin, Stored};

const WINDOW: u64 = 4096;
const MAX_SENDERS: usize = 20_000;
const KEPT_AT_LEAST: Micros = 60 * MINUTE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Receipt {
    New,
    Duplicate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "sequence: {sequence} is too old to tell whether it was counted; \
         this sender's sequences are remembered from {oldest} on"
    )]
    TooOld { sequence: u64, oldest: u64 },
    #[error("sender: {MAX_SENDERS} others have reported within the last hour; retry later")]
    TooManySenders,
}

/// Which of a sender's latest sequences have been counted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SenderWindow {
    last_seen: Micros,
    highest: u64,
    /// A ring with one bit to a sequence. It marks the gaps, so it is mostly zeros and stores small.
    missing: [[u64; 32]; 2],
}

impl Stored for SenderWindow {}

impl SenderWindow {
    fn new(now: Micros) -> Self {
        Self { last_seen: now, highest: 0, missing: [[0; 32]; 2] }
    }

    fn admit(&mut self, sequence: u64) -> Result<Receipt, Refusal> {
        if sequence > self.highest {
            let first_gap = (self.highest + 1).max(sequence.saturating_sub(WINDOW));
            (first_gap..sequence).for_each(|gap| _ = self.replace_missing(gap, true));
            self.replace_missing(sequence, false);
            self.highest = sequence;
            return Ok(Receipt::New);
        }
        if self.highest - sequence >= WINDOW {
            return Err(Refusal::TooOld { sequence, oldest: self.highest - WINDOW + 1 });
        }
        Ok(if self.replace_missing(sequence, false) { Receipt::New } else { Receipt::Duplicate })
    }

    fn replace_missing(&mut self, sequence: u64, missing: bool) -> bool {
        let (word, bit) = (sequence % WINDOW / 64, sequence % 64);
        let word = &mut self.missing.as_flattened_mut()[word as usize];
        let was_missing = *word >> bit & 1 == 1;
        *word = *word & !(1 << bit) | u64::from(missing) << bit;
        was_missing
    }
}

/// A sender is forgotten only to make room, and never within an hour of its last batch.
#[derive(Debug, Default)]
pub struct Senders {
    windows: HashMap<Arc<str>, Box<SenderWindow>>,
    by_last_seen: BTreeSet<(Micros, Arc<str>)>,
    changed: BTreeSet<Arc<str>>,
}

impl Senders {
    pub fn restore(&mut self, sender: &str, window: SenderWindow) {
        let sender = Arc::<str>::from(sender);
        let last_seen = window.last_seen;
        if let Some(older) = self.windows.insert(sender.clone(), Box::new(window)) {
            self.by_last_seen.remove(&(older.last_seen, sender.clone()));
        }
        self.by_last_seen.insert((last_seen, sender));
    }

    pub fn admit(&mut self, origin: &Origin, now: Micros) -> Result<Receipt, Refusal> {
        let (sender, mut window) = match self.windows.remove_entry(origin.sender.as_str()) {
            Some(known) => known,
            None => {
                self.make_room(now)?;
                (origin.sender.as_str().into(), Box::new(SenderWindow::new(now)))
            }
        };
        let admission = window.admit(origin.sequence);
        self.by_last_seen.remove(&(window.last_seen, sender.clone()));
        window.last_seen = now;
        self.by_last_seen.insert((now, sender.clone()));
        self.changed.insert(sender.clone());
        self.windows.insert(sender, window);
        admission
    }

    /// What must be stored along with the admitted batches; `None` for a sender that was forgotten.
    pub fn take_changes(&mut self) -> impl Iterator<Item = (Arc<str>, Option<&SenderWindow>)> {
        std::mem::take(&mut self.changed).into_iter().map(|sender| {
            let window = self.windows.get(&sender).map(|window| &**window);
            (sender, window)
        })
    }

    pub fn knows(&self, sender: &str) -> bool {
        self.windows.contains_key(sender)
    }

    pub fn count(&self) -> usize {
        self.windows.len()
    }

    fn make_room(&mut self, now: Micros) -> Result<(), Refusal> {
        if self.windows.len() < MAX_SENDERS {
            return Ok(());
        }
        let idle = self
            .by_last_seen
            .first()
            .filter(|(seen, _)| now.saturating_sub(*seen) >= KEPT_AT_LEAST);
        let idle = idle.cloned().ok_or(Refusal::TooManySenders)?;
        self.by_last_seen.remove(&idle);
        self.windows.remove(&idle.1);
        self.changed.insert(idle.1);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn origin(sender: impl ToString, sequence: u64) -> Origin {
        Origin { sender: sender.to_string(), sequence }
    }

    #[test]
    fn the_window_ends_exactly_where_it_is_said_to() {
        let mut window = SenderWindow::new(0);
        assert_eq!(window.admit(5000), Ok(Receipt::New));
        assert_eq!(window.admit(905), Ok(Receipt::New));
        assert_eq!(window.admit(904), Err(Refusal::TooOld { sequence: 904, oldest: 905 }));
        assert_eq!(window.admit(u64::MAX), Ok(Receipt::New));
        assert_eq!(window.admit(u64::MAX), Ok(Receipt::Duplicate));
    }

    #[test]
    fn a_full_table_forgets_only_a_sender_that_has_been_idle_for_an_hour() {
        let mut senders = Senders::default();
        (0..MAX_SENDERS).for_each(|n| _ = senders.admit(&origin(n, 1), n as Micros).unwrap());
        assert_eq!(
            senders.admit(&origin("new", 1), KEPT_AT_LEAST - 1),
            Err(Refusal::TooManySenders)
        );
        assert_eq!(senders.admit(&origin(0, 1), KEPT_AT_LEAST), Ok(Receipt::Duplicate));
        senders.take_changes().count();

        assert_eq!(senders.admit(&origin("new", 1), KEPT_AT_LEAST + 1), Ok(Receipt::New));
        let changes: Vec<_> =
            senders.take_changes().map(|(sender, window)| (sender, window.is_some())).collect();
        assert_eq!(changes, [("1".into(), false), ("new".into(), true)]);
        assert_eq!(senders.count(), MAX_SENDERS);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_sequence_is_new_exactly_once_in_any_order(
            sequences in vec((0..4u64, 1..40u64).prop_map(|(lap, step)| lap * (WINDOW - 20) + step), 1..200),
        ) {
            let (mut window, mut seen) = (SenderWindow::new(0), BTreeSet::new());
            for sequence in sequences {
                window = SenderWindow::from_bytes(&window.to_bytes()).unwrap();
                let too_old = seen.last().is_some_and(|highest| sequence + WINDOW <= *highest);
                match window.admit(sequence) {
                    Ok(admission) => prop_assert!(!too_old && seen.insert(sequence) == (admission == Receipt::New)),
                    Err(_) => prop_assert!(too_old),
                }
            }
        }
    }
}
