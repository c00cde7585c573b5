//! The load of `tests/bench stats` on each engine. PostgreSQL has its default settings, fsync included.

use futures::future::join_all;
use purser_tests::{Postgres, Running, median, peak_memory_mib};

use crate::load::{Load, Measured, stored_evaluations};
use crate::workload::Workload;

const SENDERS: usize = 33;

struct Contender {
    name: &'static str,
    replicas: Vec<Running>,
    load: Load,
    /// For each round, one for each replica.
    rounds: Vec<Vec<Measured>>,
}

impl Contender {
    async fn start(name: &'static str, count: usize, args: &[&str], workload: Workload) -> Self {
        let replicas = join_all((0..count).map(|_| Running::start("stats-aggregator", args))).await;
        Self {
            name,
            replicas,
            load: Load::new(workload, 1_000, SENDERS / count),
            rounds: Vec::new(),
        }
    }

    fn rate(&self) -> f64 {
        median(self.rounds.iter().map(|round| round.iter().map(|it| it.stats_per_second).sum()))
    }

    fn median(&self, figure: impl Fn(&Measured) -> f64) -> f64 {
        median(self.rounds.iter().flatten().map(figure))
    }
}

pub async fn compare(policies: usize, rounds: usize) {
    let (workload, databases) =
        (Workload { policies, scattered: false }, [(); 2].map(|()| Postgres::start()));
    let [one, three] = databases.each_ref().map(|database| format!("--store={}", database.url()));
    let mut contenders = [
        Contender::start("SQLite", 1, &[], workload).await,
        Contender::start("PostgreSQL, 1 replica", 1, &[&one], workload).await,
        Contender::start("PostgreSQL, 3 replicas", 3, &[&three], workload).await,
    ];
    for _ in 0..rounds {
        for Contender { replicas, load, rounds, .. } in &mut contenders {
            rounds.push(join_all(replicas.iter().map(|replica| load.run(replica))).await);
        }
    }
    println!(
        "\n{policies} policies\n\n| store | stats/s | of SQLite | replicas' CPU ns/stat | ack p50 / p99 ms | peak MiB a replica |\n|---|---|---|---|---|---|"
    );
    for contender in &contenders {
        let memory = contender.replicas.iter().map(|replica| peak_memory_mib(replica.process.id()));
        println!(
            "| {} | {:.0} | {:.0}% | {:.0} | {:.1} / {:.1} | {:.0} |",
            contender.name,
            contender.rate(),
            100.0 * contender.rate() / contenders[0].rate(),
            contender.median(|round| round.cpu_nanos_per_stat),
            contender.median(|round| round.ack_millis(50)),
            contender.median(|round| round.ack_millis(99)),
            memory.fold(0.0, f64::max),
        );
        let acknowledged: u64 = contender.rounds.iter().flatten().map(|round| round.stats).sum();
        for replica in &contender.replicas {
            assert_eq!(stored_evaluations(replica).await, acknowledged);
        }
    }
}
