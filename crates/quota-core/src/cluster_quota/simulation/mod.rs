//! The protocol under seeded interleavings of calls, rounds, leaders, watches and the API server,
//! with two quotas that overlap and three checks that refuse later. One quota queues, and anyone may take
//! the gate off any pod at any time.
//!
//! Every decision is made by the state machines that quota-sync drives. Each [`Flaw`] undoes one rule
//! from outside them, and must be caught.

mod checks;
mod cluster;
mod replicas;
mod watches;

use cluster::Cluster;

const SEEDS: u64 = 200;
/// A flaw needs a rare order of events, so the search goes further. It ends at the first catch.
const SEEDS_TO_CATCH: u64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    /// Rule 1.
    ReserveByName,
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
    ReserveForDryRuns,
    /// Rule 6.
    IgnoreTheEpoch,
    /// Rule 6.
    ListBeforeRaisingTheEpoch,
    /// Rule 7.
    TrustCachedLabels,
    /// Rule 7.
    TakeTheSelectedForMembers,
    /// Rule 7.
    JoinWithoutAList,
    /// Rule 7.
    TrustANewerMemberList,
    /// Rule 8.
    AskOneQuotaOnly,
    /// Rule 8.
    SkipCancels,
    /// Rule 9.
    IgnoreTheOwner,
    /// Rule 10.
    IgnoreResourceQuotas,
    /// Rule 10.
    IgnoreTakenNames,
    /// Rule 11.
    ReleaseForFree,
}

#[derive(Debug, PartialEq)]
enum Violation {
    /// A request was admitted beyond a limit.
    Overspent,
    /// More is reserved than the requests could ever store.
    Hoarded,
    /// A reservation outlived the leader's sight of its object.
    NotReleased,
    /// A request that we refused holds a reservation.
    NotCancelled,
    /// A workload whose pods are never stored holds more than two.
    StuckHoldsMore,
    /// A request was admitted although its later refusal was plain to see.
    Doomed,
    /// A call was still told to wait after its time had run out.
    Held,
    /// After everything has settled, a ledger is not the truth.
    NotHealed,
}

#[test]
fn the_limits_hold_and_the_ledgers_heal_in_every_interleaving() {
    let mut answers = std::collections::BTreeMap::<_, u64>::new();
    for seed in 0..SEEDS {
        let mut cluster = Cluster::new(seed, None);
        assert_eq!(cluster.run(), Ok(()), "seed {seed}");
        cluster.answers.iter().for_each(|answer| *answers.entry(*answer).or_default() += 1);
    }
    // The runs must press on every rule, and not hold the limits by refusing everything.
    let seen = |answer| answers.get(answer).copied().unwrap_or(0);
    assert!(seen("admitted") > 10 * SEEDS && seen("exceeded") > 2 * SEEDS, "{answers:?}");
    for answer in
        ["unconfirmed", "uncounted", "resource-quota", "exists", "cancelled", "released", "queue"]
    {
        assert!(seen(answer) > SEEDS / 10, "{answers:?}");
    }
}

macro_rules! caught {
    ($($test:ident: $flaw:ident => $violation:ident,)*) => {$(
        #[test]
        fn $test() {
            let catches = |seed: &u64| {
                Cluster::new(*seed, Some(Flaw::$flaw)).run() == Err(Violation::$violation)
            };
            let seed = (0..SEEDS_TO_CATCH).find(catches).expect("a run that shows the flaw");
            assert_eq!(Cluster::new(seed, None).run(), Ok(()), "seed {seed}, without the flaw");
        }
    )*};
}

caught! {
    reserving_by_name_overspends: ReserveByName => Overspent,
    answering_before_the_write_overspends: AnswerBeforeTheWrite => Overspent,
    keeping_verdicts_after_a_conflict_overspends: KeepVerdictsAfterAConflict => Overspent,
    releasing_before_counting_overspends: ReleaseBeforeCounting => Overspent,
    forgetting_deleted_uids_holds_quota: ForgetDeletedUids => NotReleased,
    expiring_on_a_bare_timer_overspends: ExpireOnABareTimer => Overspent,
    charging_each_duplicate_hoards: ChargeEachDuplicate => Hoarded,
    reserving_for_dry_runs_hoards: ReserveForDryRuns => Hoarded,
    ignoring_the_epoch_overspends: IgnoreTheEpoch => Overspent,
    listing_before_raising_the_epoch_overspends: ListBeforeRaisingTheEpoch => Overspent,
    trusting_cached_labels_overspends: TrustCachedLabels => Overspent,
    taking_the_selected_for_members_overspends: TakeTheSelectedForMembers => Overspent,
    joining_without_a_list_overspends: JoinWithoutAList => Overspent,
    trusting_a_newer_member_list_overspends: TrustANewerMemberList => Overspent,
    asking_one_quota_only_overspends: AskOneQuotaOnly => Overspent,
    skipping_cancels_leaks: SkipCancels => NotCancelled,
    ignoring_the_owner_lets_a_stuck_workload_hold_more: IgnoreTheOwner => StuckHoldsMore,
    ignoring_resource_quotas_leaks: IgnoreResourceQuotas => Doomed,
    ignoring_taken_names_leaks: IgnoreTakenNames => Doomed,
    releasing_for_free_overspends: ReleaseForFree => Overspent,
}
