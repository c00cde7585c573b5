//! Each generated manifest is checked and then applied. `CHECK_CASES=400` runs more of them.

use std::time::Duration;

use futures::{StreamExt, stream};
use purser_tests::eventually;
use serde_json::{Value, json};

use crate::generator::{Case, case};
use crate::{Fixture, check, kubeconfig_flag};

/// How long a manifest that should not fit gets to prove otherwise. It only affects a printed rate.
const PATIENCE: Duration = Duration::from_secs(6);

struct Outcome {
    administrators_code: i32,
    tenants_code: i32,
    rolled_out: bool,
}

pub async fn no_generated_manifest_that_fits_is_refused(fixture: &Fixture) {
    let count: usize = std::env::var("CHECK_CASES").map_or(30, |it| it.parse().unwrap());
    let outcomes: Vec<_> = stream::iter(0..count as u64)
        .map(|seed| run(fixture, seed))
        .buffer_unordered(10)
        .collect()
        .await;
    let with = |is_it: fn(&Outcome) -> bool| outcomes.iter().filter(|it| is_it(it)).count();
    let (fits, unknown) =
        (with(|it| it.administrators_code == 0), with(|it| it.administrators_code == 2));
    let (needless, tenants_unknown) =
        (with(|it| it.administrators_code == 1 && it.rolled_out), with(|it| it.tenants_code == 2));
    println!(
        "of {count}: {fits} fit and rolled out; {needless} were refused and rolled out; cannot tell: {unknown}, or {tenants_unknown} with a tenant's rights"
    );
    assert!(fits >= count / 5 && fits <= count * 4 / 5, "the generator is lopsided");
    assert!(unknown == 0 && tenants_unknown <= count / 5 && needless <= count / 5);
}

async fn run(fixture: &Fixture, seed: u64) -> Outcome {
    let (Case { before, after, hard }, namespace, cluster) =
        (case(seed), format!("seed-{seed}"), &fixture.cluster);
    let list = |objects: &[Value]| {
        json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
    };
    fixture.tenant_namespace(&namespace, json!({})).await;
    // The LimitRange comes last, since it may refuse the pods that are to be running already.
    let (ranges, workloads): (Vec<_>, Vec<_>) =
        before.iter().cloned().partition(|it| it["kind"] == "LimitRange");
    for objects in [workloads, ranges].iter().filter(|it| !it.is_empty()) {
        cluster.apply(&namespace, &list(objects)).await;
        eventually("the earlier version", async || cluster.rolled_out(&namespace).await).await;
    }
    fixture.limit(&namespace, hard.clone()).await;

    let administrators =
        check(&kubeconfig_flag(cluster.plane.kubeconfig()), &namespace, &list(&after)).await;
    let tenants = check(&kubeconfig_flag(&fixture.tenant), &namespace, &list(&after)).await;
    let story = format!(
        "seed {seed}: {hard} over {} then {}: {administrators:?} {tenants:?}",
        list(&before),
        list(&after)
    );
    assert!(tenants.code == administrators.code || tenants.code == Some(2), "{story}");
    let applied = cluster
        .kubectl(&["apply", "--validate=false", "-n", &namespace, "-f", "-"], &list(&after))
        .await;
    let rolling = eventually(&story, async || cluster.rolled_out(&namespace).await);
    let rolled_out = if administrators.code == Some(0) {
        assert_eq!(applied.code, Some(0), "{story}: {applied:?}");
        rolling.await;
        true
    } else {
        applied.code == Some(0) && tokio::time::timeout(PATIENCE, rolling).await.is_ok()
    };
    if rolled_out && administrators.code == Some(1) {
        println!("seed {seed} rolled out, though: {}", administrators.stdout);
    }
    Outcome {
        administrators_code: administrators.code.unwrap(),
        tenants_code: tenants.code.unwrap(),
        rolled_out,
    }
}
