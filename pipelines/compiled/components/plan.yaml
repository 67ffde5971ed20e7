# PIPELINE DEFINITION
# Name: plan
# Description: Check the parameters, the configuration and the permissions, and give whether there is anything to do.
# Inputs:
#    algorithms: str [Default: '']
#    candidates: str [Default: '']
#    cluster: str [Default: '']
#    collectives: str [Default: '']
#    config: str
#    deadline_s: int [Default: 21600.0]
#    default_namespace: str [Default: '']
#    fail_on: str [Default: 'fail']
#    history: str [Default: '']
#    installation: str [Default: 'nccl-sweep']
#    max_bytes: str [Default: '']
#    min_bytes: str [Default: '']
#    namespace: str [Default: '']
#    node_selector: str [Default: '']
#    nodes: str [Default: '']
#    pipeline: str [Default: 'sweep']
#    protocols: str [Default: '']
#    run_id: str [Default: '']
#    steps_image: str [Default: '']
#    worker_image: str [Default: '']
# Outputs:
#    Output: bool
#    plan: system.Artifact
components:
  comp-plan:
    executorLabel: exec-plan
    inputDefinitions:
      parameters:
        algorithms:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        candidates:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        cluster:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        collectives:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        config:
          parameterType: STRING
        deadline_s:
          defaultValue: 21600.0
          isOptional: true
          parameterType: NUMBER_INTEGER
        default_namespace:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        fail_on:
          defaultValue: fail
          isOptional: true
          parameterType: STRING
        history:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        installation:
          defaultValue: nccl-sweep
          isOptional: true
          parameterType: STRING
        max_bytes:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        min_bytes:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        namespace:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        node_selector:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        nodes:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        pipeline:
          defaultValue: sweep
          isOptional: true
          parameterType: STRING
        protocols:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        run_id:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        steps_image:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        worker_image:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
    outputDefinitions:
      artifacts:
        plan:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        Output:
          parameterType: BOOLEAN
deploymentSpec:
  executors:
    exec-plan:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - plan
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

          def plan(
              plan: Output[Artifact],
              config: str,
              cluster: str = "",
              namespace: str = "",
              nodes: str = "",
              node_selector: str = "",
              worker_image: str = "",
              collectives: str = "",
              algorithms: str = "",
              protocols: str = "",
              min_bytes: str = "",
              max_bytes: str = "",
              history: str = "",
              candidates: str = "",
              fail_on: str = "fail",
              steps_image: str = "",
              pipeline: str = "sweep",
              run_id: str = "",
              default_namespace: str = "",
              deadline_s: int = 21600,
              installation: str = "nccl-sweep",
          ) -> bool:
              """Check the parameters, the configuration and the permissions, and give whether there is anything to do."""
              from pathlib import Path

              from nccl_sweep.components.runtime import tasks

              params = {
                  "config": config, "cluster": cluster, "namespace": namespace, "nodes": nodes, "node_selector": node_selector,
                  "worker_image": worker_image, "collectives": collectives, "algorithms": algorithms, "protocols": protocols,
                  "min_bytes": min_bytes, "max_bytes": max_bytes, "history": history, "fail_on": fail_on,
                  "steps_image": steps_image, "candidates": candidates,
              }  # fmt: skip
              return tasks.plan(
                  params,
                  Path(plan.path),
                  pipeline=pipeline,
                  engine="kubeflow",
                  run_id=run_id,
                  default_namespace=default_namespace,
                  deadline_s=deadline_s,
                  installation=installation,
              )

        image: localhost/nccl-sweep:0.1.0
pipelineInfo:
  name: plan
root:
  dag:
    outputs:
      artifacts:
        plan:
          artifactSelectors:
          - outputArtifactKey: plan
            producerSubtask: plan
      parameters:
        Output:
          valueFromParameter:
            outputParameterKey: Output
            producerSubtask: plan
    tasks:
      plan:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-plan
        inputs:
          parameters:
            algorithms:
              componentInputParameter: algorithms
            candidates:
              componentInputParameter: candidates
            cluster:
              componentInputParameter: cluster
            collectives:
              componentInputParameter: collectives
            config:
              componentInputParameter: config
            deadline_s:
              componentInputParameter: deadline_s
            default_namespace:
              componentInputParameter: default_namespace
            fail_on:
              componentInputParameter: fail_on
            history:
              componentInputParameter: history
            installation:
              componentInputParameter: installation
            max_bytes:
              componentInputParameter: max_bytes
            min_bytes:
              componentInputParameter: min_bytes
            namespace:
              componentInputParameter: namespace
            node_selector:
              componentInputParameter: node_selector
            nodes:
              componentInputParameter: nodes
            pipeline:
              componentInputParameter: pipeline
            protocols:
              componentInputParameter: protocols
            run_id:
              componentInputParameter: run_id
            steps_image:
              componentInputParameter: steps_image
            worker_image:
              componentInputParameter: worker_image
        taskInfo:
          name: plan
  inputDefinitions:
    parameters:
      algorithms:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      candidates:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      cluster:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      collectives:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      config:
        parameterType: STRING
      deadline_s:
        defaultValue: 21600.0
        isOptional: true
        parameterType: NUMBER_INTEGER
      default_namespace:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      fail_on:
        defaultValue: fail
        isOptional: true
        parameterType: STRING
      history:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      installation:
        defaultValue: nccl-sweep
        isOptional: true
        parameterType: STRING
      max_bytes:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      min_bytes:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      namespace:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      node_selector:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      nodes:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      pipeline:
        defaultValue: sweep
        isOptional: true
        parameterType: STRING
      protocols:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      run_id:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      steps_image:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      worker_image:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
  outputDefinitions:
    artifacts:
      plan:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
    parameters:
      Output:
        parameterType: BOOLEAN
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
# Written by `nccl-sweep compile`, which replaces or removes this file.
