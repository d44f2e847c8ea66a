apiVersion: 1
datasources:
  - name: iofleet results
    uid: iofleet-results
    type: grafana-postgresql-datasource
    access: proxy
    url: $IOFLEET_DB_HOST
    user: iofleet_grafana
    secureJsonData:
      # Without braces: Grafana expands ${NAME} twice, which spoils a password that holds a $.
      password: $IOFLEET_GRAFANA_DB_PASSWORD
    jsonData:
      database: $IOFLEET_DB_NAME
      sslmode: disable
      postgresVersion: 1500
      # The orchestrators need the database's other connections.
      maxOpenConns: 8
      maxIdleConns: 2
      maxIdleConnsAuto: false
  - name: iofleet live
    uid: iofleet-prometheus
    type: prometheus
    access: proxy
    url: $IOFLEET_PROMETHEUS_URL
    jsonData:
      # Prometheus's scrape_interval; $__rate_interval is derived from it.
      timeInterval: 5s
