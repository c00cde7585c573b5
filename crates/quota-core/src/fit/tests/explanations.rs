//! `why`, and the survey of running workloads.

use super::*;

#[test]
fn why_tells_an_idle_cron_job_from_a_failed_job_and_a_paused_deployment() {
    let job = with_pod("Job", pod_spec("1"));
    let failed = json!([{"type": "Failed", "status": "True", "message": "backoff limit"}]);
    let cluster = cpu("9").has([
        object("CronJob", "web", json!({"jobTemplate": {"spec": job["spec"]}})),
        with(job, "status conditions", failed),
        with(workload("Deployment", "web", 1, "1"), "spec paused", json!(true)),
    ]);
    let why = |workload| cluster.ask(|it| crate::fit::why(workload, NAMESPACE, it)).unwrap();
    assert!(!why("cronjob/web").lacks_pods());
    assert!(why("job/web").findings[0].detail.ends_with("no more pods: backoff limit"));
    assert_eq!(why("deployment/web").findings[0].detail, "it is paused");
}

#[test]
fn a_survey_charges_running_pods_with_the_defaults_of_today() {
    let default = limit_range("r", "Container", json!({"default": {"memory": "1Gi"}}));
    let cluster = cpu("9").runs(workload("Deployment", "web", 2, "1")).has([default]);
    let limits =
        serde_json::from_value(json!({"hard": {"cpu": "9", "limits.memory": "1Gi"}})).unwrap();
    let workloads = cluster.ask(|it| crate::fit::workloads_in(NAMESPACE, &limits, it)).unwrap();
    assert_eq!(json!(workloads[0].added_by_defaults), json!({"limits.memory": "2Gi"}));
}
