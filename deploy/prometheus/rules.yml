groups:
  - name: iofleet
    rules:
      - alert: IofleetAgentLost
        expr: iofleet_agent_up == 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: The agent on {{ $labels.host }} in {{ $labels.cluster }} is not polling.
          action: Start it again, or run `iofleet retire {{ $labels.host }}`.

      # A step gives up on an agent after a minute of silence, which ends the series.
      - alert: IofleetIngestLag
        expr: iofleet_ingest_lag_seconds > 15
        for: 15s
        labels:
          severity: warning
        annotations:
          summary: Samples from {{ $labels.host }} in {{ $labels.cluster }} are {{ $value | humanizeDuration }} behind.
          action: Look at the agent's log, its network, its workers and the database.

      # One alert for a host, however many of its workers have stalled.
      - alert: IofleetWorkersSilent
        expr: count by (cluster, host) (iofleet_worker_silent_seconds > 15)
        labels:
          severity: warning
        annotations:
          summary: No data from {{ $value }} of the workers of {{ $labels.host }} in {{ $labels.cluster }}.
          action: The campaign's page names them. Look at their storage, their machines and the agent.

      - alert: IofleetClusterHeld
        expr: iofleet_cluster_held == 1
        labels:
          severity: critical
        annotations:
          summary: An action of campaign {{ $labels.campaign }} was not undone, so {{ $labels.cluster }} may still be broken.
          action: The Fleet page names it. Put it back, and run `iofleet release {{ $labels.campaign }}`.

      # Without a scrape the others are silent.
      - alert: IofleetOrchestratorDown
        expr: up{job="iofleet"} == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Prometheus can't scrape the orchestrator at {{ $labels.instance }}.
          action: Check the orchestrator, its database and Prometheus's token.
