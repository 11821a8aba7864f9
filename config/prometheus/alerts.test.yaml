# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: one bad build in five fires, and a good one with a few errors does not
    interval: 1m
    input_series:
      - series: mcpblame_calls_total{server="crm",server_version="4.1.6",build="a",outcome="ok"}
        values: 0+4000x30
      - series: mcpblame_calls_total{server="crm",server_version="4.1.6",build="a",outcome="tool_error"}
        values: 0+40x30
      - series: mcpblame_failed_calls_total{server="crm",server_version="4.1.6",build="a",outcome="tool_error"}
        values: 0+40x30
      - series: mcpblame_calls_total{server="crm",server_version="4.2.0",build="b",outcome="ok"}
        values: _x10 0+75x20
      - series: mcpblame_calls_total{server="crm",server_version="4.2.0",build="b",outcome="tool_error"}
        values: _x10 0+25x20
      - series: mcpblame_failed_calls_total{server="crm",server_version="4.2.0",build="b",outcome="tool_error"}
        values: _x10 0+25x20
    alert_rule_test:
      - {eval_time: 9m, alertname: McpBuildFailing}
      - eval_time: 14m
        alertname: McpBuildFailing
        exp_alerts:
          - exp_labels: {severity: critical, server: crm, server_version: 4.2.0, build: b}
            exp_annotations:
              summary: crm fails 25% of its calls on version 4.2.0, build b
              description: That is far more than usual. Run `mcpblame diagnose BUCKET --since 1h`.

  - name: everyday errors do not fire, nor does a shift towards a tool that always had many
    interval: 1m
    input_series:
      - {series: 'mcpblame_calls_total{server="crm",server_version="1",tool="search"}', values: 0+900x40 36000+100x20}
      - {series: 'mcpblame_failed_calls_total{server="crm",server_version="1",tool="search"}', values: 0+60x40 2400+7x20}
      - {series: 'mcpblame_calls_total{server="crm",server_version="1",tool="get"}', values: 0+100x40 4000+900x20}
      - {series: 'mcpblame_failed_calls_total{server="crm",server_version="1",tool="get"}', values: 0+70x40 2800+630x20}
    alert_rule_test:
      - {eval_time: 39m, alertname: McpBuildFailing}
      - {eval_time: 55m, alertname: McpBuildFailing}

  - name: failures that come before a series' first scrape fire
    interval: 1m
    input_series:
      - {series: 'mcpblame_calls_total{server="crm",server_version="1"}', values: 0+100x40}
      - {series: 'mcpblame_calls_total{server="crm",server_version="2"}', values: _x30 200x10}
      - {series: 'mcpblame_failed_calls_total{server="crm",server_version="2"}', values: _x30 200x10}
    alert_rule_test:
      - eval_time: 34m
        alertname: McpBuildFailing
        exp_alerts:
          - exp_labels: {severity: critical, server: crm, server_version: "2"}
            exp_annotations:
              summary: crm fails 100% of its calls on version 2, build unknown
              description: That is far more than usual. Run `mcpblame diagnose BUCKET --since 1h`.

  - name: errors that name no version are held against all the server's calls, and against its past
    interval: 1m
    input_series:
      - {series: 'mcpblame_calls_total{server="calm",server_version="1"}', values: 0+80x60}
      - {series: 'mcpblame_calls_total{server="calm"}', values: 0+20x60}
      - {series: 'mcpblame_failed_calls_total{server="calm"}', values: 0+20x60}
      - {series: 'mcpblame_calls_total{server="crm",server_version="1"}', values: 0+80x60}
      - {series: 'mcpblame_calls_total{server="crm"}', values: 0x40 0+20x20}
      - {series: 'mcpblame_failed_calls_total{server="crm"}', values: 0x40 0+20x20}
    alert_rule_test:
      - eval_time: 55m
        alertname: McpBuildFailing
        exp_alerts:
          - exp_labels: {severity: critical, server: crm}
            exp_annotations:
              summary: crm fails 20% of its calls on version unknown, build unknown
              description: That is far more than usual. Run `mcpblame diagnose BUCKET --since 1h`.

  - name: a build that times out, and calls that pile up
    interval: 1m
    input_series:
      - {series: 'mcpblame_calls_total{server="crm",build="a"}', values: 0+900x40}
      - {series: 'mcpblame_calls_total{server="crm",build="b"}', values: 0+100x40}
      - {series: 'mcpblame_failed_calls_total{server="crm",build="b",error_class="timeout"}', values: 0+10x40}
      - {series: 'mcpblame_pending_calls{server="crm"}', values: 1x20 40x20}
      - {series: 'mcpblame_pending_calls{server="reports"}', values: 40x40}
    alert_rule_test:
      - {eval_time: 30m, alertname: McpBuildFailing}
      - eval_time: 30m
        alertname: McpBuildHanging
        exp_alerts:
          - exp_labels: {severity: critical, server: crm, build: b}
            exp_annotations:
              summary: crm lets 10% of its calls time out on version unknown, build b
              description: That is far more than usual. Run `mcpblame diagnose BUCKET --since 1h`.
      - eval_time: 30m
        alertname: McpCallsHanging
        exp_alerts:
          - exp_labels: {severity: warning, server: crm}
            exp_annotations:
              summary: 40 calls of crm are waiting for a reply
              description: That is far more than usual. Run `mcpblame diagnose BUCKET --since 1h`.

  - name: a build that is slower than its peer fires, and so does a server that is slower than it was
    interval: 1m
    input_series:
      - {series: 'mcpblame_call_duration_seconds_bucket{server="crm",build="a",outcome="ok",le="0.2"}', values: 0+50x70}
      - {series: 'mcpblame_call_duration_seconds_bucket{server="crm",build="a",outcome="ok",le="1.0"}', values: 0+50x70}
      - {series: 'mcpblame_call_duration_seconds_bucket{server="crm",build="a",outcome="ok",le="2.0"}', values: 0+50x70}
      - {series: 'mcpblame_call_duration_seconds_bucket{server="crm",build="a",outcome="ok",le="+Inf"}', values: 0+50x70}
      - {series: 'mcpblame_call_duration_seconds_count{server="crm",build="a",outcome="ok"}', values: 0+50x70}
      - {series: 'mcpblame_call_duration_seconds_bucket{server="crm",build="b",outcome="ok",le="0.2"}', values: 0x70}
      - {series: 'mcpblame_call_duration_seconds_bucket{server="crm",build="b",outcome="ok",le="1.0"}', values: 0x70}
      - {series: 'mcpblame_call_duration_seconds_bucket{server="crm",build="b",outcome="ok",le="2.0"}', values: 0+50x70}
      - {series: 'mcpblame_call_duration_seconds_bucket{server="crm",build="b",outcome="ok",le="+Inf"}', values: 0+50x70}
      - {series: 'mcpblame_call_duration_seconds_count{server="crm",build="b",outcome="ok"}', values: 0+50x70}
      - {series: 'mcpblame_call_duration_seconds_bucket{server="mail",build="a",outcome="ok",le="0.2"}', values: 0+50x50 2500x20}
      - {series: 'mcpblame_call_duration_seconds_bucket{server="mail",build="a",outcome="ok",le="1.0"}', values: 0+50x50 2500x20}
      - {series: 'mcpblame_call_duration_seconds_bucket{server="mail",build="a",outcome="ok",le="2.0"}', values: 0+50x70}
      - {series: 'mcpblame_call_duration_seconds_bucket{server="mail",build="a",outcome="ok",le="+Inf"}', values: 0+50x70}
      - {series: 'mcpblame_call_duration_seconds_count{server="mail",build="a",outcome="ok"}', values: 0+50x70}
    alert_rule_test:
      - eval_time: 65m
        alertname: McpBuildSlow
        exp_alerts:
          - exp_labels: {severity: warning, server: crm, build: b}
            exp_annotations:
              summary: A tool of crm takes 1.5s on version unknown, build b
              description: That is far longer than usual. Run `mcpblame diagnose BUCKET --since 1h`.
          - exp_labels: {severity: warning, server: mail, build: a}
            exp_annotations:
              summary: A tool of mail takes 1.5s on version unknown, build a
              description: That is far longer than usual. Run `mcpblame diagnose BUCKET --since 1h`.

  - name: what watch says fires, and so does a watch that cannot post
    interval: 1m
    input_series:
      - {series: 'mcpblame_watch_alert{server="crm"}', values: 0x10 1x10}
      - {series: 'mcpblame_watch_state{server="mail",side="server",state="failing"}', values: 1x20}
      - {series: 'mcpblame_watch_state{server="crm",side="server",state="failing"}', values: 0x20}
      - {series: 'mcpblame_watch_webhook_failing{instance="watch"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: McpServerRegressed}
      - eval_time: 12m
        alertname: McpServerRegressed
        exp_alerts:
          - exp_labels: {severity: critical, server: crm}
            exp_annotations:
              summary: crm has got worse
              description: The page of `mcpblame watch` has the cause, and what to do.
      - eval_time: 16m
        alertname: McpServerFailing
        exp_alerts:
          - exp_labels: {severity: warning, server: mail}
            exp_annotations:
              summary: mail has trouble that is as old as its logs
              description: The page of `mcpblame watch` has the cause, and what to do.
      - eval_time: 12m
        alertname: McpblameWatchFailing
        exp_alerts:
          - exp_labels: {severity: warning, instance: watch}
            exp_annotations:
              summary: watch cannot read the logs, or cannot post its messages
              description: Its log names the cause.

  - name: a check that has not passed since it was last scheduled fires
    interval: 1m
    input_series:
      - {series: 'kube_cronjob_status_last_schedule_time{cronjob="mcpblame-check-crm"}', values: 1x14 900x15}
      - {series: 'kube_cronjob_status_last_successful_time{cronjob="mcpblame-check-crm"}', values: 9x30}
    alert_rule_test:
      - {eval_time: 14m, alertname: McpContractCheckFailing}
      - eval_time: 25m
        alertname: McpContractCheckFailing
        exp_alerts:
          - exp_labels: {severity: warning, cronjob: mcpblame-check-crm}
            exp_annotations:
              summary: mcpblame-check-crm finds that the server breaks its baseline, or cannot reach it
              description: The Job's log lists the changes.

  - name: three failures on a quiet server do not fire
    interval: 1m
    input_series:
      - {series: 'mcpblame_calls_total{server="crm"}', values: 0 1 2 3+0x20}
      - {series: 'mcpblame_failed_calls_total{server="crm"}', values: 0 1 2 3+0x20}
    alert_rule_test:
      - {eval_time: 6m, alertname: McpBuildFailing}

  - name: a breaking drift fires for half an hour, also before the first scrape
    interval: 1m
    input_series:
      - {series: 'mcpblame_drifts_total{server="crm",severity="breaking"}', values: 0x40 1+0x60}
      - {series: 'mcpblame_drifts_total{server="new",severity="breaking"}', values: _x41 1+0x60}
      - {series: 'mcpblame_drifts_total{server="calm",severity="info"}', values: 0+1x100}
      - {series: 'mcpblame_watch_breaking_changes{server="rolled"}', values: 0x41 2+0x60}
    alert_rule_test:
      - {eval_time: 39m, alertname: McpBreakingDrift}
      - eval_time: 45m
        alertname: McpBreakingDrift
        exp_alerts:
          - exp_labels: {severity: warning, server: crm}
            exp_annotations:
              summary: crm changed its tools in a way that breaks callers
              description: The mcp_drift record, or the page of `mcpblame watch`, says what changed.
          - exp_labels: {severity: warning, server: new}
            exp_annotations:
              summary: new changed its tools in a way that breaks callers
              description: The mcp_drift record, or the page of `mcpblame watch`, says what changed.
          - exp_labels: {severity: warning, server: rolled}
            exp_annotations:
              summary: rolled changed its tools in a way that breaks callers
              description: The mcp_drift record, or the page of `mcpblame watch`, says what changed.
      - {eval_time: 80m, alertname: McpBreakingDrift}

  - name: lost records fire, and so does a bucket that stays down
    interval: 1m
    input_series:
      - {series: 'mcpblame_lost_records_total{server="crm",reason="spool_full",kind="call"}', values: 0x20 0+9x20}
      - {series: 'mcpblame_ship_failing{instance="down"}', values: 1+0x40}
      - {series: 'mcpblame_ship_failing{instance="blip"}', values: 0x20 1 1 0x20}
    alert_rule_test:
      - {eval_time: 15m, alertname: McpblameLosingRecords}
      - eval_time: 25m
        alertname: McpblameLosingRecords
        exp_alerts:
          - exp_labels: {severity: warning, server: crm, reason: spool_full}
            exp_annotations:
              summary: "Records of crm are being lost: spool_full"
              description: Traffic is not affected. Reports show the count as unrecorded.
      - eval_time: 22m
        alertname: McpblameNotShipping
        exp_alerts:
          - exp_labels: {severity: warning, instance: down}
            exp_annotations:
              summary: down cannot ship its records
              description: Its log names the cause. If its spool is an emptyDir, deleting the pod loses them.
