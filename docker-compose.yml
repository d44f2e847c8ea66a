# deploy/make-env && docker compose up -d        See docs/how-to/fleet.md.
name: iofleet

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]

x-iofleet: &iofleet
  <<: *service
  build: .
  init: true
  cap_drop: [ALL]

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 5
  start_period: 2m

x-fio: &fio
  <<: *iofleet
  profiles: [demo]
  # A fio server runs any command for anyone who can connect, and every account of the host can
  # reach a container's port, even on an internal network. So its socket is on a private volume.
  network_mode: none
  # fio doesn't start on a socket that was left behind.
  command: [sh, -c, 'rm -f "$$SOCKET" && exec fio --server="sock:$$SOCKET"']
  volumes: ["scratch:/scratch", "sockets:/sockets"]
  healthcheck:
    <<: *health
    test:
      - CMD
      - python
      - -c
      - import os, socket; socket.socket(socket.AF_UNIX).connect(os.environ["SOCKET"])

services:
  postgres:
    <<: *service
    image: postgres:16.10-bookworm
    environment:
      POSTGRES_USER: iofleet
      POSTGRES_DB: iofleet
      POSTGRES_PASSWORD: &db-password ${IOFLEET_DB_PASSWORD:?run deploy/make-env}
    shm_size: 256mb
    networks: [database]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *health
      # Over TCP, since the server that sets a new volume up answers on the socket too.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=iofleet]

  orchestrator:
    <<: *iofleet
    command: [iofleet, serve, "--listen=0.0.0.0:8080"]
    environment:
      IOFLEET_DATABASE_URL: postgresql://iofleet@postgres:5432/iofleet
      # Apart from the URL, where it would need escaping.
      PGPASSWORD: *db-password
      IOFLEET_GRAFANA_DB_PASSWORD: &grafana-db-password ${IOFLEET_GRAFANA_DB_PASSWORD:?run deploy/make-env}
      IOFLEET_GRAFANA_URL: &grafana-url ${IOFLEET_GRAFANA_URL:-http://localhost:${IOFLEET_GRAFANA_PORT:-3000}}
    ports: ["${IOFLEET_BIND:-127.0.0.1}:${IOFLEET_PORT:-8080}:8080"]
    networks: [default, database]
    volumes: ["orchestrator:/var/lib/iofleet"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - import httpx; httpx.get("http://127.0.0.1:8080/healthz", trust_env=False).raise_for_status()

  tokens:
    <<: *iofleet
    restart: "no"
    command:
      - python
      - /opt/deploy/provide_tokens.py
      - http://orchestrator:8080
      - /var/lib/iofleet/admin.token
      - viewer=/tokens/viewer/token
    volumes: ["orchestrator:/var/lib/iofleet:ro", "viewer-token:/tokens/viewer"]
    depends_on:
      orchestrator: {condition: service_healthy}

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=30d
    ports: ["127.0.0.1:${IOFLEET_PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - viewer-token:/run/iofleet:ro
      - prometheus:/prometheus
    depends_on:
      tokens: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *service
    image: grafana/grafana:12.1.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${IOFLEET_GRAFANA_ADMIN_PASSWORD:?run deploy/make-env}
      GF_SERVER_ROOT_URL: *grafana-url
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      IOFLEET_DB_HOST: postgres:5432
      IOFLEET_DB_NAME: iofleet
      IOFLEET_GRAFANA_DB_PASSWORD: *grafana-db-password
      IOFLEET_PROMETHEUS_URL: http://prometheus:9090
    ports: ["${IOFLEET_BIND:-127.0.0.1}:${IOFLEET_GRAFANA_PORT:-3000}:3000"]
    networks: [default, database]
    volumes:
      - ./dashboards/provisioning:/etc/grafana/provisioning:ro
      - ./dashboards/json:/var/lib/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on:
      orchestrator: {condition: service_healthy}
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:3000/api/health"]

  agent-token:
    <<: *iofleet
    profiles: [demo]
    restart: "no"
    command:
      - python
      - /opt/deploy/provide_tokens.py
      - http://orchestrator:8080
      - /var/lib/iofleet/admin.token
      - agent=/tokens/agent/token
    volumes: ["orchestrator:/var/lib/iofleet:ro", "agent-token:/tokens/agent"]
    depends_on:
      orchestrator: {condition: service_healthy}

  agent:
    <<: *iofleet
    profiles: [demo]
    command:
      - iofleet
      - agent
      - --workers=/etc/iofleet/workers.yaml
      - --url=http://orchestrator:8080
      - --token-file=/tokens/agent/token
      - --data-dir=/var/lib/iofleet
    volumes:
      - ./deploy/demo:/etc/iofleet:ro
      - agent-token:/tokens/agent:ro
      - agent:/var/lib/iofleet
      - sockets:/sockets
    depends_on:
      agent-token: {condition: service_completed_successfully}
      fio1: {condition: service_healthy}
      fio2: {condition: service_healthy}

  fio1:
    <<: *fio
    environment: {SOCKET: /sockets/fio1.sock}

  fio2:
    <<: *fio
    environment: {SOCKET: /sockets/fio2.sock}

  node-exporter:
    <<: *service
    profiles: [demo]
    image: prom/node-exporter:v1.9.1
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:9100/"]

networks:
  database: {internal: true}

volumes:
  postgres:
  orchestrator:
  prometheus:
  grafana:
  viewer-token:
  agent-token:
  agent:
  scratch:
  sockets:
