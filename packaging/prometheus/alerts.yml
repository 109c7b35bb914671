groups:
  - name: cgwarden
    rules:
      - alert: CgwardenNoVictim
        expr: increase(cgwarden_actions_total{action="no_victim", reason="memory"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is short of memory and has no opportunistic work to give up"
      - alert: CgwardenNoHeadroom
        expr: cgwarden_node_memory_headroom_bytes < 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} stays above its memory threshold"
      - alert: CgwardenPreemptsOften
        expr: sum by (instance) (increase(cgwarden_actions_total{action="terminate", applied="true"}[15m])) > 10
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps ending containers; admit less work there"
      - alert: CgwardenKernelOomKill
        expr: increase(cgwarden_node_oom_kills_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The kernel's OOM killer fired on {{ $labels.instance }}"
      - alert: CgwardenDropsRecords
        expr: increase(cgwarden_dropped_records_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The output of cgwarden on {{ $labels.instance }} is blocked or full"
      - alert: CgwardenStalled
        expr: changes(cgwarden_snapshots_total[10m]) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "cgwarden on {{ $labels.instance }} has stopped sampling"
