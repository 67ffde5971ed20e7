site_name: nccl-sweep
theme:
  name: readthedocs
  highlightjs: false # it would be loaded from another site
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - First run: [kubernetes.md, kubeflow.md, argo.md, hosts.md]
  - Set up a site: [install.md, configuration.md, fabrics.md, permissions.md, scheduling.md]
  - Understand a result: [report.md, checks.md, judging.md, history.md, measuring.md, record.md]
  - Act on it: [locating.md, qualify.md, tuning.md]
  - Use your own files: [nccl-tests.md, diagnose.md, replay.md, lint.md]
  - Reference:
      - reference/commands.md
      - reference/configuration.md
      - reference/findings.md
      - reference/metrics.md
      - reference/tables.md
      - glossary.md
  - Project: [validation.md, architecture.md, test-cluster.md]
