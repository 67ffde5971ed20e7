# PIPELINE DEFINITION
# Name: report
# Description: Write the report, whatever the verdict, and give the verdict.
# Inputs:
#    record_in: system.Artifact
# Outputs:
#    Output: str
#    acceptance: system.Dataset
#    evidence: system.Artifact
#    headline: system.Metrics
#    measurements: system.Dataset
#    metrics: system.Artifact
#    record: system.Artifact
#    report: system.HTML
#    summary: system.Markdown
#    tickets: system.Markdown
#    tickets_json: system.Artifact
components:
  comp-report:
    executorLabel: exec-report
    inputDefinitions:
      artifacts:
        record_in:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
    outputDefinitions:
      artifacts:
        acceptance:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
        evidence:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        headline:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
        measurements:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
        metrics:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        record:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        report:
          artifactType:
            schemaTitle: system.HTML
            schemaVersion: 0.0.1
        summary:
          artifactType:
            schemaTitle: system.Markdown
            schemaVersion: 0.0.1
        tickets:
          artifactType:
            schemaTitle: system.Markdown
            schemaVersion: 0.0.1
        tickets_json:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        Output:
          parameterType: STRING
deploymentSpec:
  executors:
    exec-report:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - report
        command:
        - sh
        - -ec
        - |
          program_path=$(mktemp -d)

          printf "%s" "$0" > "$program_path/ephemeral_component.py"
          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"
        - |2+

          import kfp
          from kfp import dsl
          from kfp.dsl import *
          from typing import *

          def report(
              record_in: Input[Artifact],
              report: Output[HTML],
              summary: Output[Markdown],
              headline: Output[Metrics],
              record: Output[Artifact],
              measurements: Output[Dataset],
              metrics: Output[Artifact],
              evidence: Output[Artifact],
              acceptance: Output[Dataset],
              tickets: Output[Markdown],
              tickets_json: Output[Artifact],
          ) -> str:
              """Write the report, whatever the verdict, and give the verdict."""
              from pathlib import Path

              from nccl_sweep.components.runtime import tasks

              artifacts = {
                  "report.html": report, "summary.md": summary, "headline.json": headline, "run.json": record,
                  "measurements.csv": measurements, "metrics.prom": metrics, "evidence.txt": evidence,
                  "acceptance.csv": acceptance, "tickets.md": tickets, "tickets.json": tickets_json,
              }  # fmt: skip
              figures = tasks.report(Path(record_in.path), {name: Path(artifact.path) for name, artifact in artifacts.items()})
              for name, value in figures.items():
                  headline.log_metric(name, value)
              return str(figures["verdict"])

        image: localhost/nccl-sweep:0.1.0
pipelineInfo:
  name: report
root:
  dag:
    outputs:
      artifacts:
        acceptance:
          artifactSelectors:
          - outputArtifactKey: acceptance
            producerSubtask: report
        evidence:
          artifactSelectors:
          - outputArtifactKey: evidence
            producerSubtask: report
        headline:
          artifactSelectors:
          - outputArtifactKey: headline
            producerSubtask: report
        measurements:
          artifactSelectors:
          - outputArtifactKey: measurements
            producerSubtask: report
        metrics:
          artifactSelectors:
          - outputArtifactKey: metrics
            producerSubtask: report
        record:
          artifactSelectors:
          - outputArtifactKey: record
            producerSubtask: report
        report:
          artifactSelectors:
          - outputArtifactKey: report
            producerSubtask: report
        summary:
          artifactSelectors:
          - outputArtifactKey: summary
            producerSubtask: report
        tickets:
          artifactSelectors:
          - outputArtifactKey: tickets
            producerSubtask: report
        tickets_json:
          artifactSelectors:
          - outputArtifactKey: tickets_json
            producerSubtask: report
      parameters:
        Output:
          valueFromParameter:
            outputParameterKey: Output
            producerSubtask: report
    tasks:
      report:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-report
        inputs:
          artifacts:
            record_in:
              componentInputArtifact: record_in
        taskInfo:
          name: report
  inputDefinitions:
    artifacts:
      record_in:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
  outputDefinitions:
    artifacts:
      acceptance:
        artifactType:
          schemaTitle: system.Dataset
          schemaVersion: 0.0.1
      evidence:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
      headline:
        artifactType:
          schemaTitle: system.Metrics
          schemaVersion: 0.0.1
      measurements:
        artifactType:
          schemaTitle: system.Dataset
          schemaVersion: 0.0.1
      metrics:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
      record:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
      report:
        artifactType:
          schemaTitle: system.HTML
          schemaVersion: 0.0.1
      summary:
        artifactType:
          schemaTitle: system.Markdown
          schemaVersion: 0.0.1
      tickets:
        artifactType:
          schemaTitle: system.Markdown
          schemaVersion: 0.0.1
      tickets_json:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
    parameters:
      Output:
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
# Written by `nccl-sweep compile`, which replaces or removes this file.
