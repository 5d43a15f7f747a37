route:
  receiver: people
  routes:
    - matchers: [alertname = KafkaPartitionSkewed]
      receiver: evenkeel-salt
      group_by: [topic, group]
      group_wait: 0s
      group_interval: 10s
      # The engine drops an alert that it has not heard again for 15 minutes.
      repeat_interval: 5m

receivers:
  # Add your own way of being told here.
  - name: people

  # One entry for each copy of `evenkeel-salt watch`.
  - name: evenkeel-salt
    webhook_configs:
      - url: http://127.0.0.1:9464/alerts
        send_resolved: true
        http_config:
          authorization:
            # Holds the watcher's EVENKEEL_SALT_ALERT_TOKEN.
            credentials_file: alert-token
