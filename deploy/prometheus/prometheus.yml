# Outside docker-compose.yml, change the orchestrator's address and the path of a viewer token.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - rules.yml

scrape_configs:
  # One address only. Every orchestrator reports the whole fleet, so two would double each sum.
  - job_name: iofleet
    authorization:
      credentials_file: /run/iofleet/token
    static_configs:
      - targets: ["orchestrator:8080"]

  # The token is for the discovery alone, and never goes to a host.
  - job_name: node
    http_sd_configs:
      - url: http://orchestrator:8080/api/v1/prometheus/targets
        refresh_interval: 5s
        authorization:
          # Prometheus 2.42 has no default for it here.
          type: Bearer
          credentials_file: /run/iofleet/token
