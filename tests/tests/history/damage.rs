//! A SQLite file with blocks zeroed, and a disk that is full.

use std::fs;
use std::os::unix::fs::FileExt;

use purser_proto::stats::v1::ViolationDetails;
use purser_tests::binary_after;
use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::*;

const BLOCK: usize = 4096;

fn refusal(number: usize) -> PolicyStat {
    let details = ViolationDetails { workload: format!("Pod/{number}"), ..Default::default() };
    PolicyStat {
        blocked: true,
        violation: Some(details.into()),
        ..stat(&format!("p{}", number % 100))
    }
}

/// Each kind of answer with its sum, unless it says that it is damaged.
async fn sums(aggregator: &Running) -> Vec<Option<u64>> {
    let mut sums = Vec::new();
    for (command, list, count) in [
        ("stats", "policies", "/admission/total/blocked"),
        ("stats --since 1h", "policies", "/admission/total/blocked"),
        ("violations", "violations", "/count"),
    ] {
        let output = purser(aggregator, &format!("{command} -o json")).await;
        let answer: Value = output.stdout.parse().unwrap_or_else(|_| panic!("{output:?}"));
        let sum = answer[list]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|it| it.pointer(count)?.as_u64())
            .sum();
        sums.push(answer["damaged"][0].is_null().then_some(sum));
    }
    sums
}

#[tokio::test]
async fn whichever_block_is_zeroed_each_answer_is_right_or_says_that_it_is_damaged() {
    let mut aggregator = Running::start(AGGREGATOR, &[]).await;
    report(&aggregator, (0..200).map(refusal)).await.unwrap();
    aggregator.terminate().await;
    let path = aggregator.folder.path().join("purser-stats.db");
    let whole = fs::read(&path).unwrap();
    // Without its header a file cannot be told from someone else's, and is left alone.
    let used = (1..whole.len() / BLOCK)
        .filter(|it| whole[it * BLOCK..][..BLOCK].iter().any(|byte| *byte != 0));
    let mut damaged = 0;
    for block in used {
        fs::write(&path, &whole).unwrap();
        fs::File::options()
            .write(true)
            .open(&path)
            .unwrap()
            .write_all_at(&[0; BLOCK], (block * BLOCK) as u64)
            .unwrap();
        aggregator.restart().await;
        let sums = sums(&aggregator).await;
        assert!(sums.iter().flatten().all(|sum| *sum == 200), "block {block}: {sums:?}");
        damaged += usize::from(sums.contains(&None));
        report(&aggregator, [refusal(1)]).await.unwrap();
        purser(&aggregator, &format!("stats export {}.backup", path.display())).await.success();
        assert!(aggregator.terminate().await.success());
    }
    assert!(damaged > 10 && path.with_added_extension("damaged").exists(), "{damaged}");
}

#[tokio::test]
async fn a_store_on_a_full_disk_is_still_read_and_exported() {
    let mut aggregator = Running::spawn(binary_after("trap '' XFSZ", AGGREGATOR), &[]);
    aggregator.ready().await;
    report(&aggregator, (0..200).map(refusal)).await.unwrap();
    let limit = Rlimit { current: Some(1), maximum: None };
    prlimit(Pid::from_raw(aggregator.process.id() as i32), Resource::Fsize, limit).unwrap();
    assert_eq!(
        report(&aggregator, [refusal(1)]).await.unwrap_err().code(),
        tonic::Code::Unavailable
    );
    assert!(
        purser(&aggregator, "stats --since 1h")
            .await
            .success()
            .contains("the last minute is missing")
    );

    let file = aggregator.folder.path().join("backup").display().to_string();
    purser(&aggregator, &format!("stats export {file}")).await.success();
    let other = Running::start(AGGREGATOR, &[]).await;
    purser(&other, &format!("stats import {file}")).await.success();
    assert_eq!(sums(&other).await, [Some(200); 3]);
}
