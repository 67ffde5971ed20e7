# PIPELINE DEFINITION
# Name: deadline
# Description: Run beside the other steps, and end the run at its deadline, also if a step stays Pending.
# Inputs:
#    cluster: str [Default: '']
#    config: str [Default: '']
#    deadline_s: int
#    default_namespace: str [Default: '']
#    namespace: str [Default: '']
#    run_id: str [Default: '']
components:
  comp-deadline:
    executorLabel: exec-deadline
    inputDefinitions:
      parameters:
        cluster:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        config:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        deadline_s:
          parameterType: NUMBER_INTEGER
        default_namespace:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        namespace:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        run_id:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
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

          def deadline(
              deadline_s: int,
              config: str = "",
              run_id: str = "",
              cluster: str = "",
              namespace: str = "",
              default_namespace: str = "",
          ) -> None:
              """Run beside the other steps, and end the run at its deadline, also if a step stays Pending."""
              from nccl_sweep.components.runtime import tasks

              params = {"config": config, "cluster": cluster, "namespace": namespace}
              tasks.deadline(deadline_s, params, run_id=run_id, default_namespace=default_namespace)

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
            cluster:
              componentInputParameter: cluster
            config:
              componentInputParameter: config
            deadline_s:
              componentInputParameter: deadline_s
            default_namespace:
              componentInputParameter: default_namespace
            namespace:
              componentInputParameter: namespace
            run_id:
              componentInputParameter: run_id
        taskInfo:
          name: deadline
  inputDefinitions:
    parameters:
      cluster:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      config:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      deadline_s:
        parameterType: NUMBER_INTEGER
      default_namespace:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      namespace:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      run_id:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
# Written by `nccl-sweep compile`, which replaces or removes this file.
