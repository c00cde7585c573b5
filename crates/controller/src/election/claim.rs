//! When a Lease may be taken, and what taking it writes.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::LeaseSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tokio::time::Instant;

/// Times a Lease's expiry on our own monotonic clock, from when we last saw it change. The times in
/// the Lease come from another host's clock, so they are never compared with ours.
#[derive(Default)]
pub(super) struct Observation(Option<(LeaseSpec, Instant)>);

impl Observation {
    pub(super) fn may_take(&mut self, spec: &LeaseSpec, identity: &str, now: Instant) -> bool {
        self.0.take_if(|(seen, _)| seen != spec);
        let (_, since) = self.0.get_or_insert_with(|| (spec.clone(), now));
        is_held_by(spec, identity) || expired(spec, now.saturating_duration_since(*since))
    }

    /// Another's write came before ours, so there is a holder whom we have yet to see.
    pub(super) fn lose_race(&mut self, duration: Duration, now: Instant) {
        let unseen = claimed(LeaseSpec::default(), "another", duration, Timestamp::UNIX_EPOCH);
        self.0 = Some((unseen, now));
    }

    /// A deleted Lease does not stop its holder, who may work on until its renew deadline.
    pub(super) fn may_create(&mut self, identity: &str, now: Instant) -> bool {
        let Some((last, since)) = &mut self.0 else {
            return true;
        };
        // It may have been renewed since we last looked, so the wait starts over, once.
        if last.renew_time.take().is_some() {
            *since = now;
        }
        is_held_by(last, identity) || expired(last, now.saturating_duration_since(*since))
    }
}

fn expired(spec: &LeaseSpec, unchanged_for: Duration) -> bool {
    let seconds = spec.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
    spec.holder_identity.as_deref().is_none_or(str::is_empty)
        || unchanged_for >= Duration::from_secs(seconds.unwrap_or(0))
}

pub(super) fn is_held_by(spec: &LeaseSpec, identity: &str) -> bool {
    spec.holder_identity.as_deref() == Some(identity)
}

/// The spec after `identity` takes or renews the Lease.
pub(super) fn claimed(
    mut spec: LeaseSpec,
    identity: &str,
    duration: Duration,
    now: Timestamp,
) -> LeaseSpec {
    if !is_held_by(&spec, identity) {
        spec.holder_identity = Some(identity.to_owned());
        spec.acquire_time = Some(MicroTime(now));
        spec.lease_transitions =
            Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
    }
    spec.renew_time = Some(MicroTime(now));
    // Rounded up: the others must wait at least as long as we assume.
    spec.lease_duration_seconds = Some(duration.as_secs_f64().ceil() as i32);
    spec
}

#[cfg(test)]
mod tests {
    use super::*;

    const DURATION: Duration = Duration::from_secs(15);

    fn held_by(identity: &str, second: i64) -> LeaseSpec {
        claimed(LeaseSpec::default(), identity, DURATION, Timestamp::from_second(second).unwrap())
    }

    #[test]
    fn expiry_is_timed_from_the_last_change_whatever_the_lease_says() {
        let (mut observation, start) = (Observation::default(), Instant::now());
        let mut may_take =
            |spec, after| observation.may_take(&spec, "us", start + Duration::from_secs(after));
        assert!(!may_take(held_by("them", 0), 0), "a renew time in 1970 proves nothing");
        assert!(!may_take(held_by("them", 0), 14));
        assert!(!may_take(held_by("them", 1), 15));
        assert!(!may_take(held_by("them", 1), 29));
        assert!(may_take(held_by("them", 1), 30));
    }

    #[test]
    fn our_own_or_a_released_lease_is_taken_at_once() {
        for spec in [held_by("us", 0), held_by("", 0), LeaseSpec::default()] {
            assert!(Observation::default().may_take(&spec, "us", Instant::now()));
        }
    }

    #[test]
    fn a_deleted_lease_is_waited_out() {
        let (mut observation, start) = (Observation::default(), Instant::now());
        assert!(observation.may_create("us", start));
        observation.may_take(&held_by("them", 0), "us", start);
        assert!(!observation.may_create("us", start + DURATION));
        assert!(observation.may_create("us", start + DURATION * 2));
    }

    #[test]
    fn the_winner_of_a_race_is_waited_out_unseen() {
        let (mut observation, start) = (Observation::default(), Instant::now());
        observation.lose_race(DURATION, start);
        assert!(!observation.may_create("us", start));
        assert!(observation.may_create("us", start + DURATION));
    }

    #[test]
    fn only_a_new_holder_counts_as_a_transition() {
        let renewed = claimed(held_by("a", 0), "a", DURATION, Timestamp::MAX);
        assert_eq!(
            (renewed.lease_transitions, &renewed.acquire_time),
            (Some(0), &held_by("a", 0).acquire_time)
        );
        assert_eq!(claimed(renewed, "b", DURATION, Timestamp::MAX).lease_transitions, Some(1));
    }
}
