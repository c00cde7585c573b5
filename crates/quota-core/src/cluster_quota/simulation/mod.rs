//! The protocol under seeded interleavings of replicas, counters, watches and the API server.
//!
//! The decisions are the product's. Each [`Flaw`] undoes one rule from outside, and must be caught.

mod actors;
mod world;

use world::World;

const SEEDS: u64 = 200;
/// A flaw needs a rare order of events, so the search goes further. It ends at the first catch.
const SEEDS_TO_CATCH: u64 = 3000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    /// Rule 1.
    BookByName,
    /// Rule 2.
    AnswerBeforeTheWrite,
    /// Rule 2.
    KeepVerdictsAfterAConflict,
    /// Rule 3.
    ReleaseBeforeCounting,
    /// Rule 3.
    ForgetDeletedUids,
    /// Rule 3.
    ExpireOnABareTimer,
    /// Rule 4.
    ChargeEachDuplicate,
    /// Rule 5.
    BookDryRuns,
    /// Rule 6.
    IgnoreTheEpoch,
    /// Rule 6.
    ListBeforeRaisingTheEpoch,
    /// Rule 7.
    TrustTheLabel,
    /// Rule 7.
    JoinWithoutAnAudit,
}

#[derive(Debug, PartialEq)]
enum Violation {
    /// A request was admitted beyond the limit.
    Overspent,
    /// More is reserved than the requests could ever store.
    Hoarded,
    /// A reservation outlived the counter's sight of its object.
    NotReleased,
    /// After everything has settled, the ledger is not the truth.
    NotHealed,
}

#[test]
fn the_limit_holds_and_the_ledger_heals_in_every_interleaving() {
    let (mut admitted, mut refused) = (0, 0);
    for seed in 0..SEEDS {
        let mut world = World::new(seed, None);
        assert_eq!(world.run(), Ok(()), "seed {seed}");
        (admitted, refused) = (admitted + world.admitted, refused + world.refused);
    }
    // The runs must press on the limit, and not hold it by refusing everything.
    assert!(admitted > 10 * SEEDS && refused > 2 * SEEDS, "{admitted} admitted, {refused} refused");
}

macro_rules! caught {
    ($($test:ident: $flaw:ident => $violation:ident,)*) => {$(
        #[test]
        fn $test() {
            let run = |seed| World::new(seed, Some(Flaw::$flaw)).run();
            assert!((0..SEEDS_TO_CATCH).any(|seed| run(seed) == Err(Violation::$violation)));
        }
    )*};
}

caught! {
    booking_by_name_overspends: BookByName => Overspent,
    answering_before_the_write_overspends: AnswerBeforeTheWrite => Overspent,
    keeping_verdicts_after_a_conflict_overspends: KeepVerdictsAfterAConflict => Overspent,
    releasing_before_counting_overspends: ReleaseBeforeCounting => Overspent,
    forgetting_deleted_uids_holds_room: ForgetDeletedUids => NotReleased,
    expiring_on_a_bare_timer_overspends: ExpireOnABareTimer => Overspent,
    charging_each_duplicate_hoards: ChargeEachDuplicate => Hoarded,
    booking_dry_runs_hoards: BookDryRuns => Hoarded,
    ignoring_the_epoch_overspends: IgnoreTheEpoch => Overspent,
    listing_before_raising_the_epoch_overspends: ListBeforeRaisingTheEpoch => Overspent,
    trusting_the_label_overspends: TrustTheLabel => Overspent,
    joining_without_an_audit_overspends: JoinWithoutAnAudit => Overspent,
}
