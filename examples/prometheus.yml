# Prometheus scrapes the agent of each machine, and adds them up when it is asked:
#
#   sum without (instance) (rate(requests_total[5m]))
#   histogram_quantile(0.99, sum by (le) (rate(handle_seconds_bucket[5m])))
#
# On each machine: tally agent --listen :9825
# Here:            prometheus --config.file prometheus.yml

global:
  scrape_interval: 15s

scrape_configs:
  - job_name: tally
    static_configs:
      - targets:
          - web1.example:9825
          - web2.example:9825
          - web3.example:9825
