//! Recent figures, kept in rings of fixed slots so that nothing ever needs to expire.

/// Microseconds since 1970.
pub type Micros = i64;

pub const SECOND: Micros = 1_000_000;
pub const MINUTE: Micros = 60 * SECOND;
pub const HOUR: Micros = 60 * MINUTE;
pub const DAY: Micros = 24 * HOUR;

/// From `since` up to, but not including, `until`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TimeRange {
    pub since: Micros,
    pub until: Micros,
}

impl TimeRange {
    pub fn is_empty(self) -> bool {
        self.since >= self.until
    }

    pub fn contains(self, time: Micros) -> bool {
        (self.since..self.until).contains(&time)
    }

    /// Widened to whole periods of `step`.
    #[must_use]
    pub fn aligned(self, step: Micros) -> Self {
        let until = floor(self.until.saturating_add(step - 1), step);
        Self { since: floor(self.since, step), until }
    }
}

pub(crate) fn floor(time: Micros, step: Micros) -> Micros {
    time.saturating_sub(time.rem_euclid(step))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    Total,
    LastFiveMinutes,
    LastHour,
}

/// A place for one policy's figures. It holds those of the period that begins at `start`; if it was
/// written for another period, it counts as empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub position: u8,
    pub start: Micros,
}

struct Ring {
    first_position: u8,
    /// One more than fit in the window, for the slot that is still filling.
    slots: u8,
    width: Micros,
}

impl Window {
    pub const ALL: [Self; 3] = [Self::Total, Self::LastFiveMinutes, Self::LastHour];

    fn ring(self) -> Ring {
        match self {
            Self::Total => Ring { first_position: 0, slots: 1, width: Micros::MAX },
            Self::LastFiveMinutes => Ring { first_position: 1, slots: 6, width: MINUTE },
            Self::LastHour => Ring { first_position: 7, slots: 13, width: 5 * MINUTE },
        }
    }

    /// Where what happens at `time` is added up.
    pub fn slot_at(self, time: Micros) -> Slot {
        let Ring { first_position, slots, width } = self.ring();
        let period = time.div_euclid(width);
        Slot {
            position: first_position + period.rem_euclid(slots.into()) as u8,
            start: period.saturating_mul(width),
        }
    }

    /// The slots that make up the window at `now`, newest first.
    pub fn slots(self, now: Micros) -> impl Iterator<Item = Slot> {
        let Ring { slots, width, .. } = self.ring();
        (0..slots).map(move |back| self.slot_at(now - Micros::from(back) * width))
    }

    /// The time from which the window covers everything.
    pub fn start(self, now: Micros) -> Micros {
        self.slots(now).last().map_or(now, |oldest| oldest.start)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn windows_cover_what_they_claim_in_slots_of_their_own(now in 100 * MINUTE..1 << 52) {
            let covered = |window: Window| now - window.start(now);
            prop_assert!((5 * MINUTE..6 * MINUTE).contains(&covered(Window::LastFiveMinutes)));
            prop_assert!((60 * MINUTE..65 * MINUTE).contains(&covered(Window::LastHour)));
            prop_assert_eq!(covered(Window::Total), now);

            let slots = Window::ALL.into_iter().flat_map(|window| window.slots(now));
            prop_assert_eq!(slots.map(|slot| slot.position).collect::<BTreeSet<_>>().len(), 1 + 6 + 13);
        }
    }
}
