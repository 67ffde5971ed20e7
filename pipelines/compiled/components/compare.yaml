# PIPELINE DEFINITION
# Name: compare
# Description: Compare the latest runs of the named clusters in a history.
# Inputs:
#    clusters: str [Default: '']
#    config: str
#    history: str [Default: '']
# Outputs:
#    comparison: system.Artifact
#    report: system.HTML
#    summary: system.Markdown
components:
  comp-compare:
    executorLabel: exec-compare
    inputDefinitions:
      parameters:
        clusters:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        config:
          parameterType: STRING
        history:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
    outputDefinitions:
      artifacts:
        comparison:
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
deploymentSpec:
  executors:
    exec-compare:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - compare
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

          def compare(
              report: Output[HTML],
              summary: Output[Markdown],
              comparison: Output[Artifact],
              config: str,
              clusters: str = "",
              history: str = "",
          ) -> None:
              """Compare the latest runs of the named clusters in a history."""
              from pathlib import Path

              from nccl_sweep.components.runtime import tasks

              artifacts = {"comparison.html": report, "comparison.md": summary, "comparison.json": comparison}
              params = {"config": config, "clusters": clusters, "history": history}
              tasks.compare(params, {name: Path(artifact.path) for name, artifact in artifacts.items()})

        image: localhost/nccl-sweep:0.1.0
pipelineInfo:
  name: compare
root:
  dag:
    outputs:
      artifacts:
        comparison:
          artifactSelectors:
          - outputArtifactKey: comparison
            producerSubtask: compare
        report:
          artifactSelectors:
          - outputArtifactKey: report
            producerSubtask: compare
        summary:
          artifactSelectors:
          - outputArtifactKey: summary
            producerSubtask: compare
    tasks:
      compare:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-compare
        inputs:
          parameters:
            clusters:
              componentInputParameter: clusters
            config:
              componentInputParameter: config
            history:
              componentInputParameter: history
        taskInfo:
          name: compare
  inputDefinitions:
    parameters:
      clusters:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      config:
        parameterType: STRING
      history:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
  outputDefinitions:
    artifacts:
      comparison:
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
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
# Written by `nccl-sweep compile`, which replaces or removes this file.
