# promtool test rules deploy/prometheus/alerts_test.yml
# Each check lists every alert that fires, so one that should be quiet fails it too.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: nothing is scraped
    interval: 1m
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 11m
        exp_samples: [{labels: '{alertname="PurserGatewayDown"}', value: 1}]

  - name: every fault raises one alert, also through two gateways
    interval: 1m
    input_series:
      - &gateway {series: 'purser_component_info{component="metrics-gateway"}', values: 1x120}
      - {series: 'purser_source_up{source="quota-sync",instance="a"}', values: 0x120}
      - {series: 'purser_source_up{source="quota-sync",instance="b"}', values: 0x120}
      - {series: 'purser_component_check{component="csr-signer",check="lease"}', values: 0x120}
      - {series: 'purser_health_lease_age_seconds{component="csr-signer",replica="p"}', values: 0+60x120}
      - {series: 'purser_health_lease_deadline_seconds{component="csr-signer",replica="p"}', values: 150x120}
      - {series: 'purser_component_rolling_update{component="stats-aggregator"}', values: 1x120}
      - {series: 'purser_source_series_dropped{source="cluster"}', values: 7x120}
      - {series: 'purser_stats_store_failures_total', values: 0+1x120}
      - {series: 'purser_watch_error{kind="Widget",cause="forbidden"}', values: 1x120}
      - {series: 'purser_poll_up{poll="update-service"}', values: 0x120}
      - {series: 'cluster_operator_up{name="down",instance="a"}', values: 0x120}
      - {series: 'cluster_operator_up{name="down",instance="b"}', values: 0x120}
      - {series: 'cluster_operator_up{name="degraded"}', values: 0x120}
      - {series: 'cluster_operator_conditions{name="degraded",condition="Available"}', values: 1x120}
      - {series: 'cluster_operator_conditions{name="degraded",condition="Degraded"}', values: 1x120}
      - {series: 'cluster_operator_condition_transitions{name="flaps",condition="Available"}', values: 0+2x120}
      - {series: 'purser_object_condition_failing{kind="Node",name="n",condition="Ready"}', values: 1x120}
      - {series: 'purser_object_condition_transitions_total{kind="Node",name="m",condition="Ready"}', values: 0+2x120}
      - {series: 'purser_stats_damage', values: 0x59 1x60}
      - {series: 'purser_object_stale{kind="Widget",name="w"}', values: 1x120}
      - {series: 'purser_object_unreadable{kind="Widget",name="x",cause="path"}', values: 1x120}
      - {series: 'purser_policy_duration_seconds_bucket{policy="p",le="1"}', values: 0+90x120}
      - {series: 'purser_policy_duration_seconds_bucket{policy="p",le="2"}', values: 0+100x120}
      - {series: 'purser_policy_duration_seconds_bucket{policy="p",le="+Inf"}', values: 0+100x120}
      - {series: 'purser_policy_errors_total{policy="p"}', values: 0+1x120}
      - {series: 'purser_policy_blocked_total{policy="p"}', values: 0x45 0+9x75}
      - {series: 'purser_policy_failed_open_total{policy="p"}', values: 0+1x120}
      - {series: 'purser_webhook_errors_total{webhook="w"}', values: 0+1x120}
      - {series: 'purser_webhook_failed_open_total{webhook="w"}', values: 0+1x120}
      - {series: 'purser_policy_source_up{source="apiserver"}', values: 0x120}
      - {series: 'purser_health_lease_check_failing{component="quota-sync",replica="p",check="quotas"}', values: 1x120}
      - {series: 'purser_component_certificate_start_timestamp_seconds{component="csr-signer"}', values: -950000x120}
      - {series: 'purser_component_certificate_expiration_timestamp_seconds{component="csr-signer"}', values: 50000x120}
      - {series: 'purser_quota_used{quota="q",resource="pods"}', values: 9x120}
      - {series: 'purser_quota_hard{quota="q",resource="pods"}', values: 10x120}
      - {series: 'purser_cluster_quota_ready{quota="q"}', values: 0x120}
      - {series: 'purser_cluster_quota_effective{quota="q"}', values: 0x120}
      - {series: 'purser_cluster_quota_used{quota="q",resource="pods"}', values: 7x120}
      - {series: 'purser_cluster_quota_reserved{quota="q",resource="pods"}', values: 2x120}
      - {series: 'purser_cluster_quota_hard{quota="q",resource="pods"}', values: 10x120}
      - {series: 'purser_cluster_quota_longest_wait_seconds{quota="q"}', values: 600+60x120}
      - {series: 'purser_cluster_quota_queueing{quota="q"}', values: 0x120}
      - {series: 'purser_cluster_quota_budget_runs_out_timestamp_seconds{quota="fast",resource="pods"}', values: 86400x120}
      - {series: 'purser_cluster_quota_budget_remaining_hours{quota="fast",resource="pods"}', values: 90x120}
      - {series: 'purser_cluster_quota_budget_hours{quota="q",resource="pods"}', values: 100x120}
      - {series: 'purser_cluster_quota_budget_spent_hours{quota="q",resource="pods"}', values: 95x59 100x60}
      - {series: 'purser_cluster_quota_budget_remaining_hours{quota="q",resource="pods"}', values: 5x59 0x60}
      - {series: 'purser_quota_drift{quota="q",resource="pods"}', values: -2x120}
      - {series: 'purser_quota_kind_stalled{kind="secrets",cause="forbidden"}', values: 1x120}
      - {series: 'purser_csr_oldest_pending_age_seconds{signer="s"}', values: 0+60x120}
      - {series: 'purser_csr_ca_ready{signer="s"}', values: 0x120}
      - {series: 'purser_csr_ca_stale{signer="t"}', values: 1x120}
      - {series: 'purser_csr_ca_expiration_timestamp_seconds{signer="t"}', values: 864000x120}
      - {series: 'purser_csr_trust_published{signer="t"}', values: 0x120}
      - {series: 'purser_csr_ca_next_step_timestamp_seconds{signer="u"}', values: 60x120}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="PurserSourceDown"}', value: 1}
          - {labels: '{alertname="PurserNotReady"}', value: 1}
          - {labels: '{alertname="PurserHeartbeatStale"}', value: 1}
          - {labels: '{alertname="PurserRolloutStuck"}', value: 1}
          - {labels: '{alertname="PurserStoreFailing"}', value: 1}
          - {labels: '{alertname="PurserStoreDamaged"}', value: 1}
          - {labels: '{alertname="PurserSeriesDropped"}', value: 1}
          - {labels: '{alertname="PurserWatchFailing"}', value: 1}
          - {labels: '{alertname="PurserPollFailing"}', value: 1}
          - {labels: '{alertname="PurserOperatorDown"}', value: 1}
          - {labels: '{alertname="PurserOperatorDegraded"}', value: 1}
          - {labels: '{alertname="PurserOperatorFlapping"}', value: 1}
          - {labels: '{alertname="PurserConditionFailing"}', value: 1}
          - {labels: '{alertname="PurserConditionFlapping"}', value: 1}
          - {labels: '{alertname="PurserObjectStale"}', value: 1}
          - {labels: '{alertname="PurserObjectUnreadable"}', value: 1}
          - {labels: '{alertname="PurserPolicySlow"}', value: 1}
          - {labels: '{alertname="PurserPolicyErrors"}', value: 1}
          - {labels: '{alertname="PurserRefusalsSurge"}', value: 1}
          - {labels: '{alertname="PurserPolicyFailingOpen"}', value: 1}
          - {labels: '{alertname="PurserWebhookFailing"}', value: 1}
          - {labels: '{alertname="PurserStatsSourceDown"}', value: 1}
          - {labels: '{alertname="PurserReplicaNotReady"}', value: 1}
          - {labels: '{alertname="PurserCertificateExpiring"}', value: 1}
          - {labels: '{alertname="PurserQuotaAlmostFull"}', value: 1}
          - {labels: '{alertname="PurserClusterQuotaAlmostFull"}', value: 1}
          - {labels: '{alertname="PurserClusterQuotaNotEffective"}', value: 1}
          - {labels: '{alertname="PurserClusterQuotaNotReady"}', value: 1}
          - {labels: '{alertname="PurserQueueWaitLong"}', value: 1}
          - {labels: '{alertname="PurserQueueNotWorking"}', value: 1}
          - {labels: '{alertname="PurserBudgetRunningOut"}', value: 1}
          - {labels: '{alertname="PurserBudgetSpent"}', value: 1}
          - {labels: '{alertname="PurserQuotaDrift"}', value: 1}
          - {labels: '{alertname="PurserQuotaKindStalled"}', value: 1}
          - {labels: '{alertname="PurserRequestPending"}', value: 1}
          - {labels: '{alertname="PurserCannotSign"}', value: 1}
          - {labels: '{alertname="PurserCAReplacementBad"}', value: 1}
          - {labels: '{alertname="PurserCAExpiring"}', value: 1}
          - {labels: '{alertname="PurserCARotationStuck"}', value: 2}
    alert_rule_test:
      - alertname: PurserQuotaAlmostFull
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: info, quota: q, resource: pods}
            exp_annotations:
              summary: "q uses 90% of its pods."
              remedy: See who uses it with `purser quota`, then free some or raise the limit.
              runbook_url: docs/runbooks.md#purserquotaalmostfull

  - name: a healthy cluster is quiet
    interval: 1m
    input_series:
      - *gateway
      - {series: 'purser_source_up{source="quota-sync"}', values: 1x120}
      - {series: 'purser_component_check{component="csr-signer",check="lease"}', values: 1x120}
      - {series: 'purser_health_lease_age_seconds{component="csr-signer",replica="p"}', values: 29x120}
      - {series: 'purser_health_lease_deadline_seconds{component="csr-signer",replica="p"}', values: 150x120}
      - {series: 'purser_source_series_dropped{source="cluster"}', values: 0x120}
      - {series: 'cluster_operator_up{name="dns"}', values: 1x120}
      - {series: 'cluster_operator_conditions{name="dns",condition="Degraded"}', values: 0x120}
      - {series: 'cluster_operator_condition_transitions{name="dns",condition="Available"}', values: 40x50 0x70}
      - {series: 'purser_policy_duration_seconds_bucket{policy="p",le="1"}', values: 0+100x120}
      - {series: 'purser_policy_duration_seconds_bucket{policy="p",le="+Inf"}', values: 0+100x120}
      - {series: 'purser_policy_errors_total{policy="p"}', values: 3x120}
      - {series: 'purser_policy_blocked_total{policy="p"}', values: 0+1x70 70+4x50}
      - {series: 'purser_policy_source_up{source="apiserver"}', values: 1x120}
      - {series: 'purser_component_certificate_start_timestamp_seconds{component="csr-signer"}', values: -700000x120}
      - {series: 'purser_component_certificate_expiration_timestamp_seconds{component="csr-signer"}', values: 300000x120}
      - {series: 'purser_quota_used{quota="ban",resource="pods"}', values: 0x120}
      - {series: 'purser_quota_hard{quota="ban",resource="pods"}', values: 0x120}
      - {series: 'purser_cluster_quota_effective{quota="ban"}', values: 0x30 1x90}
      - {series: 'purser_cluster_quota_used{quota="ban",resource="pods"}', values: 0x120}
      - {series: 'purser_cluster_quota_reserved{quota="ban",resource="pods"}', values: 0x120}
      - {series: 'purser_cluster_quota_hard{quota="ban",resource="pods"}', values: 0x120}
      - {series: 'purser_cluster_quota_longest_wait_seconds{quota="ci"}', values: 0+60x50 0+60x50}
      - {series: 'purser_cluster_quota_budget_hours{quota="ban",resource="pods"}', values: 0x120}
      - {series: 'purser_cluster_quota_budget_remaining_hours{quota="ban",resource="pods"}', values: 0x120}
      - {series: 'purser_cluster_quota_budget_runs_out_timestamp_seconds{quota="burst",resource="pods"}', values: _x9 86400x2 stale}
      - {series: 'purser_cluster_quota_budget_remaining_hours{quota="burst",resource="pods"}', values: 90x120}
      - {series: 'purser_csr_oldest_pending_age_seconds{signer="s"}', values: 0x120}
      - {series: 'purser_csr_ca_expiration_timestamp_seconds{signer="s"}', values: 8640000x120}
      - {series: 'purser_csr_ca_expiration_timestamp_seconds{signer="m"}', values: 86400x120}
      - {series: 'purser_csr_ca_managed{signer="m"}', values: 1x120}
      - {series: 'purser_csr_trust_published{signer="m"}', values: 1x120}
      - {series: 'purser_csr_ca_next_step_timestamp_seconds{signer="m"}', values: 43200x120}
    promql_expr_test:
      - {expr: &ever 'count(count_over_time(ALERTS{alertstate="firing"}[2h]))', eval_time: 2h, exp_samples: []}

  - name: a rollout of 25 minutes is quiet
    interval: 1m
    input_series:
      - {series: 'purser_component_info{component="metrics-gateway",instance="old"}', values: 1x70 stale}
      - {series: 'purser_component_info{component="metrics-gateway",instance="new"}', values: _x73 1x47}
      - {series: 'purser_source_up{source="stats-aggregator"}', values: 1x70 0x4 1x45}
      - {series: 'purser_component_rolling_update{component="csr-signer"}', values: &rollout 0x69 1x24 0x25}
      - {series: 'purser_component_check{component="csr-signer",check="requests"}', values: &dip 1x69 0x24 1x25}
      - {series: 'purser_health_lease_age_seconds{component="csr-signer",replica="old"}', values: 9x69 0+60x24 stale}
      - {series: 'purser_health_lease_deadline_seconds{component="csr-signer",replica="old"}', values: 150x94 stale}
      - {series: 'purser_component_going_down{component="quota-sync"}', values: 0x69 1x50}
      - {series: 'purser_component_check{component="quota-sync",check="lease"}', values: 1x69 0x50}
      - {series: 'cluster_operator_conditions{name="dns",condition="Progressing"}', values: *rollout}
      - {series: 'cluster_operator_conditions{name="dns",condition="Available"}', values: *dip}
      - {series: 'cluster_operator_up{name="dns"}', values: *dip}
      - {series: 'cluster_operator_condition_transitions{name="dns",condition="Available"}', values: 0x69 2+2x24 50x25}
      - {series: 'purser_object_condition_failing{kind="Node",name="n",condition="Ready"}', values: _x70 1x8 stale}
      - {series: 'purser_object_condition_transitions_total{kind="Node",name="n",condition="Ready"}', values: 0x69 1x8 3x41}
      - {series: 'purser_quota_used{quota="surge",resource="pods"}', values: 5x69 10x24 5x25}
      - {series: 'purser_quota_hard{quota="surge",resource="pods"}', values: 10x120}
    promql_expr_test:
      - {expr: *ever, eval_time: 2h, exp_samples: []}

  - name: a rollout that never ends excuses nothing for long
    interval: 1m
    input_series:
      - *gateway
      - {series: 'purser_component_rolling_update{component="csr-signer"}', values: 1x120}
      - {series: 'purser_component_check{component="csr-signer",check="requests"}', values: 0x120}
      - {series: 'cluster_operator_conditions{name="dns",condition="Progressing"}', values: 1x120}
      - {series: 'cluster_operator_up{name="dns"}', values: 0x120}
    promql_expr_test:
      - {expr: *firing, eval_time: 29m, exp_samples: []}
      - expr: *firing
        eval_time: 75m
        exp_samples:
          - {labels: '{alertname="PurserNotReady"}', value: 1}
          - {labels: '{alertname="PurserRolloutStuck"}', value: 1}
          - {labels: '{alertname="PurserOperatorDown"}', value: 1}
