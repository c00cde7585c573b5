# Alerts on what metrics-gateway exports. Scrape it with honor_labels: true, so that the label
# "namespace" stays the object's. Every rule drops the target's labels, so that several gateways
# raise one alert, and a gateway that is replaced does not restart the wait.
groups:
  - name: purser-services
    rules:
      # A rollout excuses a service for half an hour, and no longer.
      - record: purser:component_in_rollout
        expr: |
          max by (job, component) (purser_component_rolling_update) == 1
          unless max by (job, component) (purser_component_rolling_update offset 30m) == 1
          or max by (job, component) (purser_component_going_down) == 1
      - alert: PurserGatewayDown
        expr: absent(purser_component_info{component="metrics-gateway"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No metrics gateway is being scraped, so every other purser alert is blind.
          remedy: Check the gateway's pods, and its target in Prometheus.
          runbook_url: docs/runbooks.md#pursergatewaydown
      - alert: PurserSourceDown
        expr: max by (job, source) (purser_source_up) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} does not answer the gateway, so its series are absent."
          remedy: Run `purser status` for the error, then read that service's log.
          runbook_url: docs/runbooks.md#pursersourcedown
      - alert: PurserNotReady
        expr: |
          min by (job, component, check) (purser_component_check) == 0
          unless on (job, component) purser:component_in_rollout
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} fails its readiness check {{ $labels.check }}."
          remedy: Run `purser status` for the reason; most often it is missing RBAC.
          runbook_url: docs/runbooks.md#pursernotready
      - alert: PurserReplicaNotReady
        expr: max by (job, component, replica, check) (purser_health_lease_check_failing)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.replica }} fails its readiness check {{ $labels.check }}."
          remedy: Run `purser status` for the reason; most often it is missing RBAC.
          runbook_url: docs/runbooks.md#purserreplicanotready
      # Renewal is due when a third is left.
      - alert: PurserCertificateExpiring
        expr: |
          min by (job, component) (
            (purser_component_certificate_expiration_timestamp_seconds - time())
            / (purser_component_certificate_expiration_timestamp_seconds - purser_component_certificate_start_timestamp_seconds)
          ) < 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.component }} has under a tenth of its life left."
          remedy: Read the log of the last TLS Job, or cert-manager's Events.
          runbook_url: docs/runbooks.md#pursercertificateexpiring
      - alert: PurserHeartbeatStale
        expr: |
          max by (job, component, replica) (purser_health_lease_age_seconds > purser_health_lease_deadline_seconds)
          unless on (job, component) purser:component_in_rollout
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.replica }} has not stamped its Lease for {{ $value | humanizeDuration }}."
          remedy: Read its /livez and its log; if the process is gone for good, delete its Lease.
          runbook_url: docs/runbooks.md#purserheartbeatstale
      - alert: PurserRolloutStuck
        expr: max by (job, component) (purser_component_rolling_update) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} is still in a rolling update, or cannot read its Deployment."
          remedy: Run `kubectl rollout status` on it; `purser status` shows a failed lookup.
          runbook_url: docs/runbooks.md#purserrolloutstuck
      # From the aggregator's own /metrics.
      - alert: PurserStoreFailing
        expr: sum by (job) (rate(purser_stats_store_failures_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The aggregator cannot commit statistics.
          remedy: Read its log; most often its volume is full or PostgreSQL is away.
          runbook_url: docs/runbooks.md#purserstorefailing
      - alert: PurserStoreDamaged
        expr: max by (job) (purser_stats_damage) > 0
        labels: {severity: warning}
        annotations:
          summary: The statistics store was found damaged within the last day, and has lost something.
          remedy: See what with `purser stats`, check the disk, and import a backup or accept the loss.
          runbook_url: docs/runbooks.md#purserstoredamaged
      - alert: PurserSeriesDropped
        expr: max by (job, source) (purser_source_series_dropped) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} series of {{ $labels.source }} are left out of each scrape."
          remedy: Raise --max-series-per-source, remove old policies, or watch fewer objects.
          runbook_url: docs/runbooks.md#purserseriesdropped
      - alert: PurserWatchFailing
        expr: max by (job, group, kind, scope, cause) (purser_watch_error)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The gateway cannot watch {{ $labels.kind }}: {{ $labels.cause }}."
          remedy: Install the kind, let the gateway list and watch it, or take it out of the config.
          runbook_url: docs/runbooks.md#purserwatchfailing
      - alert: PurserPollFailing
        expr: max by (job, poll) (purser_poll_up) == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The gateway's poll of {{ $labels.poll }} has failed for an hour."
          remedy: The console has the error; check the URL, the channel or the gateway's RBAC.
          runbook_url: docs/runbooks.md#purserpollfailing

  - name: purser-cluster
    rules:
      # A rollout excuses an operator for an hour, and no longer.
      - record: purser:operator_in_rollout
        expr: |
          max by (job, name) (cluster_operator_conditions{condition="Progressing"}) == 1
          unless max by (job, name) (cluster_operator_conditions{condition="Progressing"} offset 1h) == 1
      - alert: PurserOperatorDown
        expr: |
          max by (job, name) (cluster_operator_up) == 0
          unless on (job, name) max by (job, name) (cluster_operator_conditions{condition="Available"}) == 1
          unless on (job, name) purser:operator_in_rollout
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} is not Available."
          remedy: The console has its reason; `kubectl describe` it and look at its pods.
          runbook_url: docs/runbooks.md#purseroperatordown
      - alert: PurserOperatorDegraded
        expr: |
          max by (job, name) (cluster_operator_conditions{condition=~"Degraded|Failing"}) == 1
          unless on (job, name) purser:operator_in_rollout
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} is Degraded."
          remedy: The console has its reason; repair that, or roll its last change back.
          runbook_url: docs/runbooks.md#purseroperatordegraded
      - alert: PurserOperatorFlapping
        expr: |
          max by (job, name, condition) (increase(cluster_operator_condition_transitions{condition=~"Available|Degraded"}[10m])) > 4
          unless on (job, name) max_over_time(purser:operator_in_rollout[10m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.condition }} of {{ $labels.name }} keeps changing."
          remedy: Look for pods that restart or fail their readiness probe.
          runbook_url: docs/runbooks.md#purseroperatorflapping
      - alert: PurserConditionFailing
        expr: max by (job, group, kind, namespace, name, condition) (purser_object_condition_failing)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} fails its condition {{ $labels.condition }}."
          remedy: Run `kubectl describe` on it for the condition's message.
          runbook_url: docs/runbooks.md#purserconditionfailing
      - alert: PurserConditionFlapping
        expr: max by (job, group, kind, namespace, name, condition) (increase(purser_object_condition_transitions_total[10m])) > 4
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.condition }} of {{ $labels.kind }} {{ $labels.name }} keeps changing."
          remedy: Read the object's Events; for a Node, check its network and its kubelet's load.
          runbook_url: docs/runbooks.md#purserconditionflapping
      - alert: PurserObjectStale
        expr: max by (job, group, kind, namespace, name) (purser_object_stale)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Nothing has acted on the latest spec of {{ $labels.kind }} {{ $labels.name }}."
          remedy: Check that the controller of this kind is running.
          runbook_url: docs/runbooks.md#purserobjectstale
      - alert: PurserObjectUnreadable
        expr: max by (job, group, kind, namespace, name, cause) (purser_object_unreadable)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The conditions of {{ $labels.kind }} {{ $labels.name }} cannot be read, so it may be failing unseen."
          remedy: Compare the object's status with its kind's entry in the gateway's config.
          runbook_url: docs/runbooks.md#purserobjectunreadable

  - name: purser-policies
    rules:
      - alert: PurserPolicySlow
        expr: |
          max by (job, cluster, engine, policy, phase) (
            histogram_quantile(0.99, rate(purser_policy_duration_seconds_bucket[10m]))
          ) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The policy {{ $labels.policy }} delays some requests by over a second."
          remedy: Find its slow rule with `purser stats`, and narrow its match or drop its API calls.
          runbook_url: docs/runbooks.md#purserpolicyslow
      - alert: PurserPolicyErrors
        expr: max by (job, cluster, engine, policy) (rate(purser_policy_errors_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The policy {{ $labels.policy }} keeps ending in an error."
          remedy: Read its engine's log; a rule probably uses a field that some objects lack.
          runbook_url: docs/runbooks.md#purserpolicyerrors
      - alert: PurserRefusalsSurge
        expr: |
          max by (job, cluster, engine, policy) (increase(purser_policy_blocked_total[10m])) > 20
          and max by (job, cluster, engine, policy) (rate(purser_policy_blocked_total[10m]))
            > 5 * max by (job, cluster, engine, policy) (rate(purser_policy_blocked_total[30m] offset 30m))
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "The policy {{ $labels.policy }} refuses over five times as much as half an hour before."
          remedy: See whom with `purser violations --since 1h --policy NAME`.
          runbook_url: docs/runbooks.md#purserrefusalssurge
      - alert: PurserPolicyFailingOpen
        expr: max by (job, cluster, engine, policy) (rate(purser_policy_failed_open_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The policy {{ $labels.policy }} breaks, and lets requests through unchecked."
          remedy: Repair its expression; a field that some objects lack needs has().
          runbook_url: docs/runbooks.md#purserpolicyfailingopen
      - alert: PurserWebhookFailing
        expr: |
          max by (job, cluster, webhook) (rate(purser_webhook_errors_total[10m])) > 0
          or max by (job, cluster, webhook) (rate(purser_webhook_failed_open_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Calls to the webhook {{ $labels.webhook }} fail, so requests are refused or go unchecked."
          remedy: Check the webhook's pods, its Service and its certificate.
          runbook_url: docs/runbooks.md#purserwebhookfailing
      - alert: PurserStatsSourceDown
        expr: max by (job, cluster, source) (purser_policy_source_up) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The statistics source {{ $labels.source }} is not read whole, so its figures stand still."
          remedy: Run `purser stats` for the reason.
          runbook_url: docs/runbooks.md#purserstatssourcedown

  - name: purser-quotas
    rules:
      - alert: PurserQuotaAlmostFull
        expr: max by (job, namespace, quota, resource) (purser_quota_used / (purser_quota_hard > 0)) >= 0.9
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.quota }} uses {{ $value | humanizePercentage }} of its {{ $labels.resource }}."
          remedy: See who uses it with `purser quota`, then free some or raise the limit.
          runbook_url: docs/runbooks.md#purserquotaalmostfull
      - alert: PurserClusterQuotaAlmostFull
        expr: >-
          max by (job, quota, resource)
          ((purser_cluster_quota_used + purser_cluster_quota_reserved) / (purser_cluster_quota_hard > 0)) >= 0.9
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "The ClusterQuota {{ $labels.quota }} holds {{ $value | humanizePercentage }} of its {{ $labels.resource }}."
          remedy: See which namespaces use it with `purser quota`, then free some or raise the limit.
          runbook_url: docs/runbooks.md#purserclusterquotaalmostfull
      - alert: PurserClusterQuotaNotEffective
        expr: max by (job, quota) (purser_cluster_quota_effective) == 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "The ClusterQuota {{ $labels.quota }} selects no namespace or limits a resource that the cluster lacks."
          remedy: Read its Effective condition with `kubectl describe clusterquota`.
          runbook_url: docs/runbooks.md#purserclusterquotanoteffective
      - alert: PurserClusterQuotaNotReady
        expr: max by (job, quota) (purser_cluster_quota_ready) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The ClusterQuota {{ $labels.quota }} is not being enforced as written."
          remedy: Read its Ready condition with `kubectl describe clusterquota`.
          runbook_url: docs/runbooks.md#purserclusterquotanotready
      - alert: PurserQueueWaitLong
        expr: max by (job, quota) (purser_cluster_quota_longest_wait_seconds) > 3600
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "A pod has waited {{ $value | humanizeDuration }} for the ClusterQuota {{ $labels.quota }}."
          remedy: Its WaitingForQuota Event says what it lacks; free some, or raise the limit.
          runbook_url: docs/runbooks.md#purserqueuewaitlong
      - alert: PurserQueueNotWorking
        expr: max by (job, quota) (purser_cluster_quota_queueing) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The ClusterQuota {{ $labels.quota }} refuses pods that it should queue."
          remedy: Read its Queueing condition with `kubectl describe clusterquota`.
          runbook_url: docs/runbooks.md#purserqueuenotworking
      # Within the last quarter of an hour, so that a pause between two jobs does not restart the wait.
      - alert: PurserBudgetRunningOut
        expr: |
          (
            min by (job, quota, resource) (last_over_time(purser_cluster_quota_budget_runs_out_timestamp_seconds[15m])) - time() < 3 * 86400
            or max by (job, quota, resource) (purser_cluster_quota_budget_spent_hours / (purser_cluster_quota_budget_hours > 0)) >= 0.9
          )
          and min by (job, quota, resource) (purser_cluster_quota_budget_remaining_hours) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "The ClusterQuota {{ $labels.quota }} is running out of {{ $labels.resource }} hours."
          remedy: See who spends them with `purser usage --by workload`, then stop some pods or raise the budget.
          runbook_url: docs/runbooks.md#purserbudgetrunningout
      - alert: PurserBudgetSpent
        expr: |
          min by (job, quota, resource) (purser_cluster_quota_budget_remaining_hours) == 0
          and max by (job, quota, resource) (purser_cluster_quota_budget_hours) > 0
        labels: {severity: warning}
        annotations:
          summary: "The ClusterQuota {{ $labels.quota }} has spent its {{ $labels.resource }} hours."
          remedy: Raise the budget, or wait for the next period.
          runbook_url: docs/runbooks.md#purserbudgetspent
      - alert: PurserQuotaDrift
        expr: max by (job, namespace, quota, resource) (abs(purser_quota_drift)) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The recorded use of {{ $labels.resource }} in {{ $labels.namespace }} is not the true one."
          remedy: Check the stock quota controller, or run quota-sync with --resource-quotas=manage.
          runbook_url: docs/runbooks.md#purserquotadrift
      - alert: PurserQuotaKindStalled
        expr: max by (job, kind, cause) (purser_quota_kind_stalled)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "quota-sync cannot count {{ $labels.kind }}: {{ $labels.cause }}."
          remedy: Let quota-sync list and watch the kind, or repair the API that serves it.
          runbook_url: docs/runbooks.md#purserquotakindstalled

  - name: purser-certificates
    rules:
      - alert: PurserRequestPending
        expr: max by (job, signer) (purser_csr_oldest_pending_age_seconds) > 900
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A request to {{ $labels.signer }} has waited {{ $value | humanizeDuration }}."
          remedy: Run `purser csr explain` on it for the rule that fails.
          runbook_url: docs/runbooks.md#purserrequestpending
      - alert: PurserCannotSign
        expr: max by (job, signer) (purser_csr_ca_ready) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "csr-signer cannot sign for {{ $labels.signer }}."
          remedy: Give it a CA that is valid and matches its key; the console says what is wrong.
          runbook_url: docs/runbooks.md#pursercannotsign
      - alert: PurserCAReplacementBad
        expr: max by (job, signer) (purser_csr_ca_stale) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.signer }} runs on its last good CA, which a restart would lose."
          remedy: Repair the new certificate or key; the console says what is wrong.
          runbook_url: docs/runbooks.md#pursercareplacementbad
      - alert: PurserCAExpiring
        expr: >-
          max by (job, signer) (purser_csr_ca_expiration_timestamp_seconds) - time() < 30 * 86400
          unless on (job, signer) purser_csr_ca_managed == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The CA of {{ $labels.signer }} expires within 30 days."
          remedy: Issue a new CA and have clients trust it first; csr-signer loads it without a restart.
          runbook_url: docs/runbooks.md#pursercaexpiring

      - alert: PurserCARotationStuck
        expr: >-
          min by (job, signer) (purser_csr_trust_published) == 0
          or max by (job, signer) (purser_csr_ca_next_step_timestamp_seconds) < time()
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The CAs of {{ $labels.signer }} are not published everywhere, or a step of their rotation is overdue."
          remedy: Read the conditions in `kubectl describe signer`, and repair what they name.
          runbook_url: docs/runbooks.md#pursercarotationstuck
