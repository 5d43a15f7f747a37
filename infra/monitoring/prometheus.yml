global:
  scrape_interval: 10s
  evaluation_interval: 10s

scrape_configs:
  - job_name: evenkeel-salt
    static_configs:
      - targets: ["127.0.0.1:9464"]

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]
