# The four services beside a cluster. Build the images first, with deploy/build-images.
# docs/deployment.md explains the variables.

x-service: &service
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s

x-with-cluster: &with-cluster
  <<: *service
  user: ${KUBECONFIG_OWNER:-65532}
  volumes:
    - type: bind
      source: ${KUBECONFIG_FILE:-./kubeconfig}
      target: /etc/purser/kubeconfig
      read_only: true

x-health: &health
  interval: 5s
  timeout: 10s
  start_period: 30s

# --insecure, since only these containers and this machine can reach the ports.
services:
  stats-aggregator:
    <<: *service
    image: ${IMAGE_REPOSITORY:-localhost/purser}/stats-aggregator:${IMAGE_TAG:-0.1.0}
    command: [--insecure]
    environment:
      PURSER_STORE: ${STATS_STORE:-sqlite:///var/lib/purser/stats.db}
      PGPASSWORD: ${POSTGRES_PASSWORD:-}
    volumes: ["stats:/var/lib/purser"]
    ports: ["${LOOPBACK:-127.0.0.1}:7070:7070"]
    healthcheck: {<<: *health, test: [CMD, stats-aggregator, --probe]}

  quota-sync:
    <<: *with-cluster
    image: ${IMAGE_REPOSITORY:-localhost/purser}/quota-sync:${IMAGE_TAG:-0.1.0}
    command:
      - --insecure
      - --kubeconfig=/etc/purser/kubeconfig
      - --stats-aggregator=http://stats-aggregator:7070
    ports: ["${LOOPBACK:-127.0.0.1}:7071:7071"]
    healthcheck: {<<: *health, test: [CMD, quota-sync, --probe]}

  csr-signer:
    <<: *with-cluster
    image: ${IMAGE_REPOSITORY:-localhost/purser}/csr-signer:${IMAGE_TAG:-0.1.0}
    command:
      - --insecure
      - --kubeconfig=/etc/purser/kubeconfig
      - --stats-aggregator=http://stats-aggregator:7070
    ports: ["${LOOPBACK:-127.0.0.1}:7072:7072"]
    healthcheck: {<<: *health, test: [CMD, csr-signer, --probe]}

  metrics-gateway:
    <<: *with-cluster
    image: ${IMAGE_REPOSITORY:-localhost/purser}/metrics-gateway:${IMAGE_TAG:-0.1.0}
    command:
      - --insecure
      - --kubeconfig=/etc/purser/kubeconfig
      - --stats-aggregator=http://stats-aggregator:7070
      - --quota-sync=http://quota-sync:7071
      - --csr-signer=http://csr-signer:7072
    ports: ["${LOOPBACK:-127.0.0.1}:7073:7073", "${LOOPBACK:-127.0.0.1}:9099:9099"]
    healthcheck: {<<: *health, test: [CMD, metrics-gateway, --probe]}

  postgresql:
    profiles: [postgresql]
    image: postgres:17.6
    restart: unless-stopped
    environment:
      POSTGRES_USER: purser
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes: ["postgresql:/var/lib/postgresql/data"]

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    ports: ["${LOOPBACK:-127.0.0.1}:9090:9090"]

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/purser/dashboards/overview.json
    volumes:
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/dashboards:/etc/purser/dashboards:ro
    ports: ["${LOOPBACK:-127.0.0.1}:3000:3000"]

volumes:
  stats:
  postgresql:
  prometheus:
