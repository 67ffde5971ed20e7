# PIPELINE DEFINITION
# Name: cleanup
# Description: For an exit handler: remove what the run left, and notify if it ended without a verdict.
# Inputs:
#    cluster: str [Default: '']
#    config: str
#    default_namespace: str [Default: '']
#    namespace: str [Default: '']
#    run_id: str
components:
  comp-cleanup:
    executorLabel: exec-cleanup
    inputDefinitions:
      parameters:
        cluster:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        config:
          parameterType: STRING
        default_namespace:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        namespace:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        run_id:
          parameterType: STRING
deploymentSpec:
  executors:
    exec-cleanup:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - cleanup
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

          def cleanup(config: str, run_id: str, cluster: str = "", namespace: str = "", default_namespace: str = "") -> None:
              """For an exit handler: remove what the run left, and notify if it ended without a verdict."""
              from nccl_sweep.components.runtime import tasks

              params = {"config": config, "cluster": cluster, "namespace": namespace}
              tasks.cleanup(params, run_id=run_id, default_namespace=default_namespace)

        image: localhost/nccl-sweep:0.1.0
pipelineInfo:
  name: cleanup
root:
  dag:
    tasks:
      cleanup:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-cleanup
        inputs:
          parameters:
            cluster:
              componentInputParameter: cluster
            config:
              componentInputParameter: config
            default_namespace:
              componentInputParameter: default_namespace
            namespace:
              componentInputParameter: namespace
            run_id:
              componentInputParameter: run_id
        taskInfo:
          name: cleanup
  inputDefinitions:
    parameters:
      cluster:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      config:
        parameterType: STRING
      default_namespace:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      namespace:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      run_id:
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
# Written by `nccl-sweep compile`, which replaces or removes this file.
