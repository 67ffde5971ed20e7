# PIPELINE DEFINITION
# Name: deadline
# Description: Give the whole run a deadline, which Kubeflow before 2.17 cannot do itself.
# Inputs:
#    deadline_s: int
components:
  comp-deadline:
    executorLabel: exec-deadline
    inputDefinitions:
      parameters:
        deadline_s:
          parameterType: NUMBER_INTEGER
deploymentSpec:
  executors:
    exec-deadline:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - deadline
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

          def deadline(deadline_s: int) -> None:
              """Give the whole run a deadline, which Kubeflow before 2.17 cannot do itself."""
              from nccl_sweep.components import tasks

              tasks.deadline(deadline_s)

        image: localhost/nccl-sweep:0.1.0
pipelineInfo:
  name: deadline
root:
  dag:
    tasks:
      deadline:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-deadline
        inputs:
          parameters:
            deadline_s:
              componentInputParameter: deadline_s
        taskInfo:
          name: deadline
  inputDefinitions:
    parameters:
      deadline_s:
        parameterType: NUMBER_INTEGER
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
