# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: a healthy node is quiet
    interval: 1m
    input_series:
      - {series: 'cgwarden_actions_total{instance="a", action="no_victim", reason="memory", applied="false"}', values: '0x30'}
      - {series: 'cgwarden_actions_total{instance="a", action="terminate", reason="memory", applied="true"}', values: '0x20 1x10'}
      - {series: 'cgwarden_node_memory_headroom_bytes{instance="a"}', values: '100x27 -5 100 100'}
      - {series: 'cgwarden_node_oom_kills_total{instance="a"}', values: '3x30'}
      - {series: 'cgwarden_dropped_records_total{instance="a"}', values: '0x30'}
      - {series: 'cgwarden_snapshots_total{instance="a"}', values: '0+60x30'}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 28m, exp_samples: []}
  - name: each alert fires on its own symptom
    interval: 1m
    input_series:
      - {series: 'cgwarden_actions_total{instance="a", action="no_victim", reason="memory", applied="false"}', values: '0x25 1x5'}
      - {series: 'cgwarden_actions_total{instance="a", action="terminate", reason="memory", applied="true"}', values: '0+1x30'}
      - {series: 'cgwarden_node_memory_headroom_bytes{instance="a"}', values: '-5x30'}
      - {series: 'cgwarden_node_oom_kills_total{instance="a"}', values: '0x25 1x5'}
      - {series: 'cgwarden_dropped_records_total{instance="a"}', values: '0+5x30'}
      - {series: 'cgwarden_snapshots_total{instance="a"}', values: '7x30'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 28m
        exp_samples:
          - {labels: '{alertname="CgwardenNoVictim"}', value: 1}
          - {labels: '{alertname="CgwardenNoHeadroom"}', value: 1}
          - {labels: '{alertname="CgwardenPreemptsOften"}', value: 1}
          - {labels: '{alertname="CgwardenKernelOomKill"}', value: 1}
          - {labels: '{alertname="CgwardenDropsRecords"}', value: 1}
          - {labels: '{alertname="CgwardenStalled"}', value: 1}
