# promtool test rules rules.test.yaml
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a failure fires, and a day without a run replaces it
    interval: 1m
    input_series:
      - {series: 'push_time_seconds{job="nccl-sweep", cluster="prod", settings="site"}', values: 0x1700}
      - {series: 'nccl_sweep_verdict{job="nccl-sweep", cluster="prod", settings="site", verdict="fail"}', values: 1x1700}
      - {series: 'nccl_sweep_verdict{job="nccl-sweep", cluster="prod", settings="site", verdict="incomplete"}', values: 0x1700}
      - {series: 'nccl_sweep_blamed{job="nccl-sweep", cluster="prod", settings="site", node="gpu-3", code="slow-rail"}', values: 1x1700}
      # The gateway restarts after an hour.
      - {series: 'nccl_sweep_last_completed_timestamp_seconds{job="nccl-sweep", cluster="prod"}', values: 0x60 stale}
    alert_rule_test:
      - eval_time: 1h
        alertname: NcclSweepFailed
        exp_alerts:
          - exp_labels: {job: nccl-sweep, cluster: prod, settings: site, verdict: fail, severity: critical}
            exp_annotations: {summary: The run site failed on prod. Open its report.}
      - eval_time: 1h
        alertname: NcclSweepNodeBlamed
        exp_alerts:
          - exp_labels: {job: nccl-sweep, cluster: prod, settings: site, node: gpu-3, code: slow-rail, severity: critical}
            exp_annotations: {summary: "gpu-3 is at fault. Run: nccl-sweep explain slow-rail"}
      - {eval_time: 1h, alertname: NcclSweepIncomplete}
      - {eval_time: 25h, alertname: NcclSweepStale}
      - {eval_time: 27h, alertname: NcclSweepFailed}
      - eval_time: 27h
        alertname: NcclSweepStale
        exp_alerts:
          - exp_labels: {cluster: prod, severity: warning}
            exp_annotations: {summary: No sweep of prod has finished for over a day. Check its schedule.}
  - name: only a sweep alerts for being incomplete, since qualifying often waits for peers
    interval: 1m
    input_series:
      - {series: 'push_time_seconds{job="nccl-sweep", cluster="prod", settings="site"}', values: 0x9}
      - {series: 'push_time_seconds{job="nccl-sweep-qualify", cluster="prod", settings="site"}', values: 0x9}
      - {series: 'nccl_sweep_verdict{job="nccl-sweep", cluster="prod", settings="site", verdict="incomplete"}', values: 1x9}
      - {series: 'nccl_sweep_verdict{job="nccl-sweep-qualify", cluster="prod", settings="site", verdict="incomplete"}', values: 1x9}
    alert_rule_test:
      - eval_time: 5m
        alertname: NcclSweepIncomplete
        exp_alerts:
          - exp_labels: {job: nccl-sweep, cluster: prod, settings: site, verdict: incomplete, severity: warning}
            exp_annotations: {summary: "The run site did not finish, so nothing is known of prod."}
