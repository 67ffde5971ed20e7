# The image of the steps, built from containers/steps.Containerfile. Required.
image: ""
pullSecret: ""

# A preset, and keys of the configuration that replace its own, such as {cluster: prod, kubernetes: {image: ...}}.
# Without kubernetes.namespace, the workers get a new namespace, nccl-sweep-RELEASE.
preset: auto-job
config: {}

# An existing account for the steps. By default the chart makes one.
serviceAccount: ""
# The limit for a whole run.
deadlineSeconds: 21600

# The sweep's schedule; empty for none.
schedule: "0 2 * * *"
timezone: UTC

# Test the nodes that have the start-up taint. This grants the right to change nodes.
qualify:
  enabled: false
  schedule: "*/5 * * * *"

# A PrometheusRule with these labels, and the dashboard in a ConfigMap for Grafana's sidecar.
monitoring:
  enabled: false
  labels: {}
