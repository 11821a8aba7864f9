# Rules for Prometheus. For its operator, put `groups` under the `spec` of a PrometheusRule.
groups:
  - name: mcpblame
    rules:
      # The builds of a server are judged apart, or four good replicas would hide a bad one.
      - record: build:mcpblame_calls:increase10m
        expr: sum by (namespace, server, side, server_version, build) (increase(mcpblame_calls_total[10m]))
      - record: build:mcpblame_failed_calls:increase10m
        expr: sum by (namespace, server, side, server_version, build) (increase(mcpblame_failed_calls_total[10m]))

      # Often only errors lack a version, so those are held against the calls of every version.
      - alert: McpBuildFailing
        expr: |
          (
            build:mcpblame_failed_calls:increase10m{server_version!=""} / build:mcpblame_calls:increase10m
            or build:mcpblame_failed_calls:increase10m{server_version=""}
              / sum without (server_version) (build:mcpblame_calls:increase10m)
          ) > 0.1
          and build:mcpblame_failed_calls:increase10m >= 10
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.server }} fails {{ $value | humanizePercentage }} of its calls
            on version {{ or $labels.server_version "unknown" }}, build {{ or $labels.build "unknown" }}
          description: Run `mcpblame diagnose BUCKET --since 1h` to see what the failures follow.

      # The second half is for a counter that is above zero when it is first scraped.
      - alert: McpBreakingDrift
        expr: |
          sum by (namespace, server) (
            increase(mcpblame_drifts_total{severity="breaking"}[30m]) > 0
            or (mcpblame_drifts_total{severity="breaking"} > 0
                unless last_over_time(mcpblame_drifts_total[1h] offset 30m))
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} changed its tools in a way that breaks callers"
          description: The mcp_drift record says what changed.

      # A new pod has no earlier tool list to differ from, so a rollout shows only in the CronJob.
      # This needs kube-state-metrics.
      - alert: McpContractCheckFailing
        expr: |
          kube_cronjob_status_last_schedule_time{cronjob=~"mcpblame-check.*"}
          unless kube_cronjob_status_last_successful_time >= kube_cronjob_status_last_schedule_time
        for: 6m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cronjob }} finds that the server breaks its baseline, or cannot reach it"
          description: The Job's log lists the changes.

      - alert: McpblameLosingRecords
        expr: |
          sum by (namespace, server, reason) (
            increase(mcpblame_lost_records_total[30m]) > 0
            or (mcpblame_lost_records_total > 0
                unless last_over_time(mcpblame_lost_records_total[1h] offset 30m))
          )
        labels: {severity: warning}
        annotations:
          summary: "Records of {{ $labels.server }} are being lost: {{ $labels.reason }}"
          description: Traffic is not affected. Reports show the count as unrecorded.

      - alert: McpblameNotShipping
        expr: mcpblame_ship_failing == 1 or mcpblame_ship_backlog_age_seconds > 900
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot ship its records"
          description: Its log names the cause. If its spool is an emptyDir, deleting the pod loses them.
