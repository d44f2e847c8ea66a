# promtool test rules deploy/prometheus/rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 5s

tests:
  - name: a lost agent alerts after a minute, and a restart doesn't
    interval: 5s
    input_series:
      - {series: 'iofleet_agent_up{cluster="lab", host="lost"}', values: 1 0x30}
      - {series: 'iofleet_agent_up{cluster="lab", host="restarted"}', values: 1 0x5 1x25}
    alert_rule_test:
      - {alertname: IofleetAgentLost, eval_time: 30s, exp_alerts: []}
      - alertname: IofleetAgentLost
        eval_time: 70s
        exp_alerts:
          - exp_labels: {severity: warning, cluster: lab, host: lost}
            exp_annotations:
              summary: The agent on lost in lab is not polling.
              action: Start it again, or run `iofleet retire lost`.

  - name: lag alerts before its step gives up, and ends with it
    interval: 5s
    input_series:
      - {series: 'iofleet_ingest_lag_seconds{cluster="lab", host="slow"}', values: 0+5x12 stale}
      - {series: 'iofleet_ingest_lag_seconds{cluster="lab", host="brief"}', values: 1 20 1x15}
    alert_rule_test:
      - {alertname: IofleetIngestLag, eval_time: 25s, exp_alerts: []}
      - alertname: IofleetIngestLag
        eval_time: 40s
        exp_alerts:
          - exp_labels: {severity: warning, cluster: lab, host: slow}
            exp_annotations:
              summary: Samples from slow in lab are 40s behind.
              action: Look at the agent's log, its network, its workers and the database.
      - {alertname: IofleetIngestLag, eval_time: 70s, exp_alerts: []}

  - name: stalled workers alert once for their host, and a short stall doesn't
    interval: 5s
    input_series:
      - {series: 'iofleet_worker_silent_seconds{cluster="lab", host="a", worker="1"}', values: 5+5x5 stale}
      - {series: 'iofleet_worker_silent_seconds{cluster="lab", host="a", worker="2"}', values: 5+5x5 stale}
      - {series: 'iofleet_worker_silent_seconds{cluster="lab", host="b", worker="1"}', values: _ _ 5 10 stale}
    alert_rule_test:
      - {alertname: IofleetWorkersSilent, eval_time: 10s, exp_alerts: []}
      - alertname: IofleetWorkersSilent
        eval_time: 15s
        exp_alerts:
          - exp_labels: {severity: warning, cluster: lab, host: a}
            exp_annotations:
              summary: No data from 2 of the workers of a in lab.
              action: The campaign's page names them. Look at their storage, their machines and the agent.
      - {alertname: IofleetWorkersSilent, eval_time: 35s, exp_alerts: []}

  - name: only the orchestrator's failed scrapes alert
    interval: 5s
    input_series:
      - {series: 'up{job="iofleet", instance="orchestrator:8080"}', values: 0x20}
      - {series: 'up{job="node", instance="node1:9100"}', values: 0x20}
    alert_rule_test:
      - alertname: IofleetOrchestratorDown
        eval_time: 65s
        exp_alerts:
          - exp_labels: {severity: critical, job: iofleet, instance: "orchestrator:8080"}
            exp_annotations:
              summary: Prometheus can't scrape the orchestrator at orchestrator:8080.
              action: Check the orchestrator, its database and Prometheus's token.

  - name: a held cluster alerts at once, until it is released
    interval: 5s
    input_series:
      - {series: 'iofleet_cluster_held{cluster="lab", campaign="4a90"}', values: 1x3 stale}
    alert_rule_test:
      - alertname: IofleetClusterHeld
        eval_time: 5s
        exp_alerts:
          - exp_labels: {severity: critical, cluster: lab, campaign: 4a90}
            exp_annotations:
              summary: An action of campaign 4a90 was not undone, so lab may still be broken.
              action: The Fleet page names it. Put it back, and run `iofleet release 4a90`.
      - {alertname: IofleetClusterHeld, eval_time: 25s, exp_alerts: []}
