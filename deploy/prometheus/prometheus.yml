# For the monitoring profile of docker-compose.yml.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: purser
    honor_labels: true
    static_configs:
      - targets: ["metrics-gateway:9099"]
  - job_name: purser-processes
    static_configs:
      - targets: ["stats-aggregator:9070", "quota-sync:9071", "csr-signer:9072"]
