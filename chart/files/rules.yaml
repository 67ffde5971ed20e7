# Prometheus rules for the metrics that runs push. Scrape the Pushgateway with `honor_labels: true`.
# The gateway keeps a run's metrics for ever, so results count for 26 hours: one night, and time to finish.
groups:
  - name: nccl-sweep
    rules:
      - record: nccl_sweep:recent
        expr: (time() - push_time_seconds{job=~"nccl-sweep.*", part=""}) < 26 * 3600
      - alert: NcclSweepFailed
        expr: nccl_sweep_verdict{verdict="fail"} == 1 and on (job, cluster, settings) nccl_sweep:recent
        labels: {severity: critical}
        annotations: {summary: "The run {{ $labels.settings }} failed on {{ $labels.cluster }}. Open its report."}
      - alert: NcclSweepNodeBlamed
        expr: nccl_sweep_blamed and on (job, cluster, settings) nccl_sweep:recent
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.node }} is at fault. Run: nccl-sweep explain {{ $labels.code }}"}
      - alert: NcclSweepIncomplete
        expr: nccl_sweep_verdict{job="nccl-sweep", verdict="incomplete"} == 1 and on (job, cluster, settings) nccl_sweep:recent
        labels: {severity: warning}
        annotations: {summary: "The run {{ $labels.settings }} did not finish, so nothing is known of {{ $labels.cluster }}."}
      - alert: NcclSweepStale
        # By the last week's samples, since a gateway that restarts forgets its metrics.
        expr: (time() - max by (cluster) (max_over_time(nccl_sweep_last_completed_timestamp_seconds{job="nccl-sweep"}[7d]))) > 26 * 3600
        labels: {severity: warning}
        annotations: {summary: "No sweep of {{ $labels.cluster }} has finished for over a day. Check its schedule."}
