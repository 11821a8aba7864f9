# Rules for Prometheus. For its operator, put `groups` under the `spec` of a PrometheusRule.
groups:
  - name: mcpblame
    rules:
      # Agents fail all day, so a build is held against what is usual for each of its tools.
      # increase() alone would miss all that a series has counted before its first scrape.
      - record: tool:mcpblame_calls:increase10m
        expr: |
          sum by (namespace, server, side, server_version, build, tool) (
            last_over_time(mcpblame_calls_total[10m]) unless last_over_time(mcpblame_calls_total[1h] offset 10m)
            or increase(mcpblame_calls_total[10m])
          )
      - record: tool:mcpblame_failed_calls:increase10m
        expr: |
          sum by (namespace, server, side, server_version, build, tool, error_class) (
            last_over_time(mcpblame_failed_calls_total[10m]) unless last_over_time(mcpblame_failed_calls_total[1h] offset 10m)
            or increase(mcpblame_failed_calls_total[10m])
          )
      - record: build:mcpblame_calls:increase10m
        expr: sum without (tool) (tool:mcpblame_calls:increase10m)
      - record: build:mcpblame_failed_calls:increase10m
        expr: sum without (tool, error_class) (tool:mcpblame_failed_calls:increase10m)

      # Often only errors lack a version, so those are held against the calls of every version.
      - record: tool:mcpblame_tries:increase10m
        expr: |
          tool:mcpblame_calls:increase10m{server_version!=""}
          or sum without (server_version) (tool:mcpblame_calls:increase10m)
      - record: tool:mcpblame_symptoms:increase10m
        labels: {symptom: error}
        expr: |
          sum without (error_class) (tool:mcpblame_failed_calls:increase10m{error_class!="timeout"})
          or 0 * tool:mcpblame_tries:increase10m
      - record: tool:mcpblame_symptoms:increase10m
        labels: {symptom: hang}
        expr: |
          sum without (error_class) (tool:mcpblame_failed_calls:increase10m{error_class="timeout"})
          or 0 * tool:mcpblame_tries:increase10m
      - record: server_tool:mcpblame_calls:increase10m
        expr: sum without (server_version, build) (tool:mcpblame_calls:increase10m)
      - record: server_tool:mcpblame_symptoms:increase10m
        expr: sum without (server_version, build) (tool:mcpblame_symptoms:increase10m)

      # The usual rate is that of the other builds or that of the last day, whichever is lower.
      # (sqrt(n) + 1)^2 allows for a count n having been low by chance.
      - record: tool:mcpblame_symptoms:usual_rate
        labels: {basis: peers}
        expr: |
          (sqrt(clamp_min(server_tool:mcpblame_symptoms:increase10m
            - ignoring (server_version, build) group_right tool:mcpblame_symptoms:increase10m, 0)) + 1) ^ 2
          / ignoring (symptom) group_left ()
          (server_tool:mcpblame_calls:increase10m
            - ignoring (server_version, build) group_right tool:mcpblame_tries:increase10m >= 20)
      - record: tool:mcpblame_symptoms:usual_rate
        labels: {basis: past}
        expr: |
          (sqrt(sum_over_time(server_tool:mcpblame_symptoms:increase10m[1d:10m] offset 10m)) + 1) ^ 2
          / ignoring (symptom) group_left ()
          (sum_over_time(server_tool:mcpblame_calls:increase10m[1d:10m] offset 10m) >= 20)
          + ignoring (server_version, build) group_right 0 * tool:mcpblame_symptoms:increase10m
      # With nothing to compare, a quarter of the calls is taken as usual.
      - record: tool:mcpblame_symptoms:expected10m
        expr: |
          (min without (basis) (tool:mcpblame_symptoms:usual_rate) or 0 * tool:mcpblame_symptoms:increase10m + 0.25)
          * ignoring (symptom) group_left tool:mcpblame_tries:increase10m

      # The share of a build's calls, where it has over twice the usual and ten more: in all, or in one tool.
      - record: build:mcpblame_symptoms:unusual_rate
        expr: |
          sum without (tool) (tool:mcpblame_symptoms:increase10m)
          / ignoring (symptom) group_left sum without (tool) (tool:mcpblame_tries:increase10m)
          and (
            sum without (tool) (tool:mcpblame_symptoms:increase10m - 2 * tool:mcpblame_symptoms:expected10m) > 10
            or max without (tool) (tool:mcpblame_symptoms:increase10m - 2 * tool:mcpblame_symptoms:expected10m) > 10
          )

      - alert: McpBuildFailing
        expr: sum without (symptom) (build:mcpblame_symptoms:unusual_rate{symptom="error"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.server }} fails {{ $value | humanizePercentage }} of its calls
            on version {{ or $labels.server_version "unknown" }}, build {{ or $labels.build "unknown" }}
          description: That is far more than usual. Run `mcpblame diagnose BUCKET --since 1h`.

      - alert: McpBuildHanging
        expr: sum without (symptom) (build:mcpblame_symptoms:unusual_rate{symptom="hang"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.server }} lets {{ $value | humanizePercentage }} of its calls time out
            on version {{ or $labels.server_version "unknown" }}, build {{ or $labels.build "unknown" }}
          description: That is far more than usual. Run `mcpblame diagnose BUCKET --since 1h`.

      # A client with no deadline never times out.
      - record: server:mcpblame_pending_calls:sum
        expr: sum by (namespace, server, side) (mcpblame_pending_calls)
      - alert: McpCallsHanging
        expr: server:mcpblame_pending_calls:sum > 3 * avg_over_time(server:mcpblame_pending_calls:sum[1d:1m] offset 10m) + 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} calls of {{ $labels.server }} are waiting for a reply"
          description: That is far more than usual. Run `mcpblame diagnose BUCKET --since 1h`.

      # Three times as slow as the fastest build, or as the last day. Buckets blur what is under 0.1 s.
      - record: tool:mcpblame_call_duration_seconds:median10m
        expr: |
          histogram_quantile(0.5, sum by (namespace, server, side, server_version, build, tool, le) (
            rate(mcpblame_call_duration_seconds_bucket{outcome="ok"}[10m])))
          and sum by (namespace, server, side, server_version, build, tool) (
            increase(mcpblame_call_duration_seconds_count{outcome="ok"}[10m])) >= 20
      - record: server_tool:mcpblame_call_duration_seconds:least_median10m
        expr: min without (server_version, build) (tool:mcpblame_call_duration_seconds:median10m)
      - alert: McpBuildSlow
        expr: |
          max without (tool) (
            tool:mcpblame_call_duration_seconds:median10m > ignoring (server_version, build) group_left 0.1 + 3 * (
              quantile_over_time(0.5, server_tool:mcpblame_call_duration_seconds:least_median10m[1d:10m] offset 10m)
                < server_tool:mcpblame_call_duration_seconds:least_median10m
              or server_tool:mcpblame_call_duration_seconds:least_median10m
            )
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            A tool of {{ $labels.server }} takes {{ $value | humanizeDuration }}
            on version {{ or $labels.server_version "unknown" }}, build {{ or $labels.build "unknown" }}
          description: That is far longer than usual. Run `mcpblame diagnose BUCKET --since 1h`.

      # It also covers what metrics cannot show, such as empty results and lost fields.
      - alert: McpServerRegressed
        expr: mcpblame_watch_alert == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.server }} has got worse"
          description: The page of `mcpblame watch` has the cause, and what to do.

      - alert: McpServerFailing
        expr: max without (side, state) (mcpblame_watch_state{state="failing"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} has trouble that is as old as its logs"
          description: The page of `mcpblame watch` has the cause, and what to do.

      - alert: McpblameWatchFailing
        expr: |
          mcpblame_watch_source_failing == 1 or mcpblame_watch_webhook_failing == 1
          or time() - mcpblame_watch_last_look_timestamp_seconds > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read the logs, or cannot post its messages"
          description: Its log names the cause.

      # The second part is for a counter that is above zero when it is first scraped. A new pod has no
      # earlier tool list to differ from, so a rollout shows only to watch, which is the third part.
      - alert: McpBreakingDrift
        expr: |
          sum by (namespace, server) (
            increase(mcpblame_drifts_total{severity="breaking"}[30m]) > 0
            or (mcpblame_drifts_total{severity="breaking"} > 0
                unless last_over_time(mcpblame_drifts_total[1h] offset 30m))
            or mcpblame_watch_breaking_changes > min_over_time(mcpblame_watch_breaking_changes[30m])
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} changed its tools in a way that breaks callers"
          description: The mcp_drift record, or the page of `mcpblame watch`, says what changed.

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
