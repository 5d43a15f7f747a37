global:
  scrape_interval: 10s
  evaluation_interval: 10s

scrape_configs:
  - job_name: evenkeel-salt
    static_configs:
      - targets: ["127.0.0.1:9464"]
  # For `evenkeel-salt reassemble --listen 127.0.0.1:9465`.
  - job_name: evenkeel-reassemble
    static_configs:
      - targets: ["127.0.0.1:9465"]

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]
