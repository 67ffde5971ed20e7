# PIPELINE DEFINITION
# Name: completion-gate
# Description: Fail only if the run is incomplete, which says nothing against the hardware.
# Inputs:
#    fail_on: str [Default: 'fail']
#    plan: system.Artifact
#    record_in: system.Artifact
components:
  comp-completion-gate:
    executorLabel: exec-completion-gate
    inputDefinitions:
      artifacts:
        plan:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
          isOptional: true
        record_in:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        fail_on:
          defaultValue: fail
          isOptional: true
          parameterType: STRING
deploymentSpec:
  executors:
    exec-completion-gate:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - completion_gate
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

          def completion_gate(record_in: Input[Artifact], fail_on: str = "fail", plan: Input[Artifact] = None) -> None:
              """Fail only if the run is incomplete, which says nothing against the hardware."""
              from pathlib import Path

              from nccl_sweep.components.runtime import tasks

              tasks.completion_gate(Path(record_in.path), fail_on, plan and Path(plan.path))

        image: localhost/nccl-sweep:0.1.0
pipelineInfo:
  name: completion-gate
root:
  dag:
    tasks:
      completion-gate:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-completion-gate
        inputs:
          artifacts:
            plan:
              componentInputArtifact: plan
            record_in:
              componentInputArtifact: record_in
          parameters:
            fail_on:
              componentInputParameter: fail_on
        taskInfo:
          name: completion-gate
  inputDefinitions:
    artifacts:
      plan:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
        isOptional: true
      record_in:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
    parameters:
      fail_on:
        defaultValue: fail
        isOptional: true
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
# Written by `nccl-sweep compile`, which replaces or removes this file.
