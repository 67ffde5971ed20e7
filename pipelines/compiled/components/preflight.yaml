# PIPELINE DEFINITION
# Name: preflight
# Description: Check every selected node, without taking a GPU.
# Inputs:
#    plan: system.Artifact
# Outputs:
#    record: system.Artifact
components:
  comp-preflight:
    executorLabel: exec-preflight
    inputDefinitions:
      artifacts:
        plan:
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
    exec-preflight:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - preflight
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

          def preflight(plan: Input[Artifact], record: Output[Artifact]) -> None:
              """Check every selected node, without taking a GPU."""
              from pathlib import Path

              from nccl_sweep.components.runtime import tasks

              tasks.preflight(Path(plan.path), Path(record.path))

        image: localhost/nccl-sweep:0.1.0
pipelineInfo:
  name: preflight
root:
  dag:
    outputs:
      artifacts:
        record:
          artifactSelectors:
          - outputArtifactKey: record
            producerSubtask: preflight
    tasks:
      preflight:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-preflight
        inputs:
          artifacts:
            plan:
              componentInputArtifact: plan
        taskInfo:
          name: preflight
  inputDefinitions:
    artifacts:
      plan:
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
