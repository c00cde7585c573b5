//! Heartbeats, Leases, liveness and readiness.

use std::time::Duration;

use purser_controller::Controller;
use purser_service::Shutdown;
use purser_tests::{Port, Running, Signal, binary, eventually, http_get, in_process, run};

use crate::support::{Cluster, assert_promtool_accepts, balance, expect, lines};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/purser/leases";
const BEAT: &str = "--heartbeat-interval=400ms";

#[tokio::test]
async fn every_replica_beats_and_an_outage_takes_only_readiness() {
    let mut cluster = Cluster::start().await;
    let flags = [&cluster.admin_flag(), "--namespace=purser", BEAT];
    let (aggregator, quota, leader) = tokio::join!(
        Running::start("stats-aggregator", &flags),
        Running::start("quota-sync", &flags),
        Running::start("csr-signer", &flags),
    );
    expect(&leader, "purser_leader ", &["1"]).await;
    let mut standby = Running::start("csr-signer", &flags).await;
    let signers = balance([standby.grpc.address(), leader.grpc.address()]).await;
    let sources = [
        format!("--stats-aggregator={}", aggregator.grpc),
        format!("--quota-sync={}", quota.grpc),
        format!("--csr-signer={signers}"),
    ];
    let gateway = cluster.gateway(&[BEAT, &sources[0], &sources[1], &sources[2]]).await;

    for replica in [&aggregator, &quota, &leader, &standby, &gateway] {
        let first = stamp_of(&cluster, replica).await;
        let is_later = async || (stamp_of(&cluster, replica).await > first).then_some(()).ok_or(());
        eventually("a later stamp", is_later).await;
    }
    two_replicas_give_the_leaders_answer_once(&gateway).await;
    people_see_every_lease(&gateway, &mut standby).await;
    a_clean_exit_takes_the_lease(&cluster, standby).await;
    an_outage(&mut cluster, [&quota, &leader], [&aggregator, &gateway]).await;
}

async fn find_stamp(cluster: &Cluster, replica: &Running) -> Option<String> {
    let listed = cluster.get(&format!("{LEASES}?labelSelector=purser.dev/health")).await.unwrap();
    let suffix = format!("-{}", replica.grpc.address().port());
    let mut leases = listed["items"].as_array()?.iter().map(|lease| &lease["metadata"]);
    let own = leases.find(|lease| lease["name"].as_str().unwrap().ends_with(&suffix))?;
    Some(own["annotations"]["purser.dev/last-request-time"].as_str()?.into())
}

async fn stamp_of(cluster: &Cluster, replica: &Running) -> String {
    eventually("the Lease", async || find_stamp(cluster, replica).await.ok_or("none")).await
}

async fn two_replicas_give_the_leaders_answer_once(gateway: &Running) {
    expect(gateway, "purser_component_ready{component='csr-signer'}", &[" 1"]).await;
    let issued =
        "purser_csr_decisions_total{signer='kubernetes.io/kubelet-serving',outcome='issued'}";
    // Only the leader has this series, and the first connection goes to the standby.
    expect(gateway, issued, &[" 0"]).await;
    for _ in 0..4 {
        assert_eq!(lines(&gateway.metrics().await, issued), [" 0"]);
    }
    assert_promtool_accepts(gateway).await;
}

async fn people_see_every_lease(gateway: &Running, standby: &mut Running) {
    let status = async || {
        run(binary("purser"), &["status", "--metrics-gateway", &gateway.grpc_url()], "").await
    };
    let shows = async |fresh, stale| {
        eventually(&format!("{fresh} fresh and {stale} stale Leases"), async || {
            let shown = status().await;
            let counts = ["fresh", "stale"].map(|word| shown.stdout.matches(word).count());
            if counts == [fresh, stale] && shown.code == Some(0) { Ok(()) } else { Err(shown) }
        })
        .await;
    };
    shows(5, 0).await;
    standby.process.signal(Signal::STOP);
    shows(4, 1).await;
    let suffix = format!("-{}'}} ", standby.grpc.address().port());
    eventually("the standby's Lease to age", async || {
        let family = "purser_health_lease_age_seconds{component='csr-signer',";
        let ages = lines(&gateway.metrics().await, family);
        let age = ages.iter().find_map(|line| line.split_once(&suffix)?.1.parse::<f64>().ok());
        if ages.len() == 2 && age > Some(2.0) { Ok(()) } else { Err(ages) }
    })
    .await;
    standby.process.signal(Signal::CONT);
    shows(5, 0).await;
}

async fn a_clean_exit_takes_the_lease(cluster: &Cluster, mut replica: Running) {
    assert!(replica.terminate().await.success());
    // The exit waits only briefly for the API server, and says so if that was not enough.
    let gave_up = replica.process.log().contains("left behind");
    assert!(find_stamp(cluster, &replica).await.is_none() || gave_up);
}

async fn an_outage(cluster: &mut Cluster, controllers: [&Running; 2], others: [&Running; 2]) {
    // A server that hangs is harder on its clients than one that refuses.
    cluster.plane.apiserver().signal(Signal::STOP);
    for controller in controllers {
        eventually("the Lease to go stale", async || {
            let answer = http_get(&controller.http_url("/readyz?verbose")).await;
            answer
                .err()
                .filter(|it| it.contains("[-]lease failed") && it.contains("[+]shutdown ok"))
                .ok_or(())
        })
        .await;
    }
    for service in controllers.iter().chain(&others) {
        let answer =
            eventually("liveness", async || http_get(&service.http_url("/livez?verbose")).await);
        assert_eq!(answer.await, "[+]heartbeat ok\n");
    }
    for service in others {
        http_get(&service.http_url("/readyz")).await.unwrap();
    }

    let gateway = others[1];
    cluster.plane.apiserver().kill();
    expect(gateway, "cluster_version{", &[]).await;
    expect(gateway, "purser_health_lease_age_seconds", &[]).await;
    let error = "purser_watch_error{purpose='conditions',group='',kind='Node',scope='',";
    expect(gateway, error, &["cause='unreachable'} 1"]).await;

    cluster.plane.restart_apiserver().await.unwrap();
    for controller in controllers {
        eventually("readiness", async || http_get(&controller.http_url("/readyz")).await).await;
    }
    expect(gateway, "purser_watch_error", &[]).await;
}

/// No release has a way to wedge a worker, so this builds a controller from the same parts.
#[tokio::test]
async fn a_wedged_worker_fails_liveness_and_a_backlog_does_not() {
    let cluster = Cluster::start().await;
    const WEDGE: u32 = 0;
    let (port, shutdown) = (Port::reserve().unwrap(), Shutdown::new());
    let listen = format!("--http-listen={port}");
    let (service, flags) = in_process(&[&cluster.admin_flag(), BEAT, &listen], &shutdown).await;
    let controller = Controller::start(&service, &flags).unwrap();
    let (queue, status) = (controller.queue::<u32>("work").unwrap(), service.status.clone());
    tokio::spawn(service.serve());

    let (release, released) = std::sync::mpsc::channel::<()>();
    let (wedge, wedged) = tokio::sync::watch::channel(false);
    [WEDGE].into_iter().chain(1..10_000).for_each(|key| queue.add(key));
    let (runtime, stop) = (tokio::runtime::Handle::current(), shutdown.clone());
    std::thread::spawn(move || {
        let work = async |_| {
            let _ = wedged.clone().wait_for(|wedged| *wedged).await;
            let _ = released.recv();
            Ok(())
        };
        runtime.block_on(queue.run(1, async {}, &stop, &work));
    });

    // The only worker waits, with a long line behind it, for longer than the idle deadline.
    let after_deadline = std::time::SystemTime::now() + Duration::from_secs(3);
    let beat = || std::time::SystemTime::try_from(status.get().heartbeat_time?).ok();
    eventually("heartbeats", async || beat().filter(|beat| *beat > after_deadline).ok_or(())).await;

    wedge.send_replace(true);
    let livez = format!("http://{port}/livez");
    let names_the_queue =
        async || http_get(&livez).await.err().filter(|it| it.contains("held up in work")).ok_or(());
    assert!(eventually("liveness to fail", names_the_queue).await.starts_with("503"));
    drop(release);
    eventually("liveness", async || http_get(&livez).await).await;
    shutdown.cancel();
}

#[tokio::test]
async fn a_replica_that_nothing_leads_to_says_on_its_lease_why_it_is_not_ready() {
    let cluster = Cluster::start().await;
    let args = [&cluster.admin_flag(), "--namespace=purser"];
    let (service, _) = in_process(&args, &Shutdown::new()).await;
    let check = service.readiness.check("caches");
    check.fail("pods is forbidden");
    tokio::spawn(service.serve());
    let gateway = cluster.gateway(&[]).await;

    let series = "purser_health_lease_check_failing{component='test',";
    eventually("the failing check", async || {
        let found = lines(&gateway.metrics().await, series);
        if found.iter().any(|line| line.ends_with("check='caches'} 1")) {
            Ok(())
        } else {
            Err(found)
        }
    })
    .await;
    let shown =
        run(binary("purser"), &["status", "--metrics-gateway", &gateway.grpc_url()], "").await;
    assert!(shown.stdout.contains("caches: pods is forbidden"));

    check.pass();
    expect(&gateway, series, &[]).await;
}
