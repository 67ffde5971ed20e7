# PIPELINE DEFINITION
# Name: analyze
# Description: Judge the run against the hardware and the history, and add it to the history.
# Inputs:
#    plan: system.Artifact
#    record_in: system.Artifact
# Outputs:
#    record: system.Artifact
components:
  comp-analyze:
    executorLabel: exec-analyze
    inputDefinitions:
      artifacts:
        plan:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        record_in:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
    outputDefinitions:
      artifacts:
        record:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
deploymentSpec:
  executors:
    exec-analyze:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - analyze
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

          def analyze(plan: Input[Artifact], record_in: Input[Artifact], record: Output[Artifact]) -> None:
              """Judge the run against the hardware and the history, and add it to the history."""
              from pathlib import Path

              from nccl_sweep.components.runtime import tasks

              tasks.analyze(Path(plan.path), Path(record_in.path), Path(record.path))

        image: localhost/nccl-sweep:0.1.0
pipelineInfo:
  name: analyze
root:
  dag:
    outputs:
      artifacts:
        record:
          artifactSelectors:
          - outputArtifactKey: record
            producerSubtask: analyze
    tasks:
      analyze:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-analyze
        inputs:
          artifacts:
            plan:
              componentInputArtifact: plan
            record_in:
              componentInputArtifact: record_in
        taskInfo:
          name: analyze
  inputDefinitions:
    artifacts:
      plan:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
      record_in:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
  outputDefinitions:
    artifacts:
      record:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
# Written by `nccl-sweep compile`, which replaces or removes this file.
