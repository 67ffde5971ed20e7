# PIPELINE DEFINITION
# Name: sweep
# Description: Measure the collectives on the nodes that passed.
# Inputs:
#    plan: system.Artifact
#    record_in: system.Artifact
# Outputs:
#    record: system.Artifact
components:
  comp-sweep:
    executorLabel: exec-sweep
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
    exec-sweep:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - sweep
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

          def sweep(plan: Input[Artifact], record_in: Input[Artifact], record: Output[Artifact]) -> None:
              """Measure the collectives on the nodes that passed."""
              from pathlib import Path

              from nccl_sweep.components.runtime import tasks

              tasks.sweep(Path(plan.path), Path(record_in.path), Path(record.path))

        image: localhost/nccl-sweep:0.1.0
pipelineInfo:
  name: sweep
root:
  dag:
    outputs:
      artifacts:
        record:
          artifactSelectors:
          - outputArtifactKey: record
            producerSubtask: sweep
    tasks:
      sweep:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-sweep
        inputs:
          artifacts:
            plan:
              componentInputArtifact: plan
            record_in:
              componentInputArtifact: record_in
        taskInfo:
          name: sweep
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
