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
              description: Run `mcpblame diagnose BUCKET --since 1h` to see what the failures follow.

  - name: errors that name no version are held against all the server's calls
    interval: 1m
    input_series:
      - {series: 'mcpblame_calls_total{server="calm",server_version="1"}', values: 0+1000x20}
      - {series: 'mcpblame_calls_total{server="calm"}', values: 0+5x20}
      - {series: 'mcpblame_failed_calls_total{server="calm"}', values: 0+5x20}
      - {series: 'mcpblame_calls_total{server="crm",server_version="1"}', values: 0+80x20}
      - {series: 'mcpblame_calls_total{server="crm"}', values: 0+20x20}
      - {series: 'mcpblame_failed_calls_total{server="crm"}', values: 0+20x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: McpBuildFailing
        exp_alerts:
          - exp_labels: {severity: critical, server: crm}
            exp_annotations:
              summary: crm fails 20% of its calls on version unknown, build unknown
              description: Run `mcpblame diagnose BUCKET --since 1h` to see what the failures follow.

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
    alert_rule_test:
      - {eval_time: 39m, alertname: McpBreakingDrift}
      - eval_time: 45m
        alertname: McpBreakingDrift
        exp_alerts:
          - exp_labels: {severity: warning, server: crm}
            exp_annotations:
              summary: crm changed its tools in a way that breaks callers
              description: The mcp_drift record says what changed.
          - exp_labels: {severity: warning, server: new}
            exp_annotations:
              summary: new changed its tools in a way that breaks callers
              description: The mcp_drift record says what changed.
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
