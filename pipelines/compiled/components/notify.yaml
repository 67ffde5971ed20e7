# PIPELINE DEFINITION
# Name: notify
# Description: Post the verdict, push the metrics and label blamed nodes, as far as the site has chosen to.
# Inputs:
#    plan: system.Artifact
#    record_in: system.Artifact
components:
  comp-notify:
    executorLabel: exec-notify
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
deploymentSpec:
  executors:
    exec-notify:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - notify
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

          def notify(plan: Input[Artifact], record_in: Input[Artifact]) -> None:
              """Post the verdict, push the metrics and label blamed nodes, as far as the site has chosen to."""
              from pathlib import Path

              from nccl_sweep.components.runtime import tasks

              tasks.notify(Path(plan.path), Path(record_in.path))

        image: localhost/nccl-sweep:0.1.0
pipelineInfo:
  name: notify
root:
  dag:
    tasks:
      notify:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-notify
        inputs:
          artifacts:
            plan:
              componentInputArtifact: plan
            record_in:
              componentInputArtifact: record_in
        taskInfo:
          name: notify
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
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
# Written by `nccl-sweep compile`, which replaces or removes this file.
