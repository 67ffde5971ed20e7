# PIPELINE DEFINITION
# Name: nccl-sweep-compare
# Description: Compare the latest runs of several clusters.
# Inputs:
#    clusters: str [Default: '']
#    config: str [Default: 'auto-job']
#    history: str [Default: '']
#    steps_image: str [Default: 'localhost/nccl-sweep:0.1.0']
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

        image: '{{$.inputs.parameters[''pipelinechannel--steps_image'']}}'
        resources:
          cpuRequest: 0.25
          memoryLimit: 4.294967296
          memoryRequest: 0.536870912
          resourceCpuRequest: 250m
          resourceMemoryLimit: 4Gi
          resourceMemoryRequest: 512Mi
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

        image: '{{$.inputs.parameters[''pipelinechannel--steps_image'']}}'
        resources:
          cpuRequest: 0.01
          memoryLimit: 4.294967296
          memoryRequest: 0.134217728
          resourceCpuRequest: 10m
          resourceMemoryLimit: 4Gi
          resourceMemoryRequest: 128Mi
pipelineInfo:
  description: Compare the latest runs of several clusters.
  name: nccl-sweep-compare
root:
  dag:
    tasks:
      compare:
        cachingOptions: {}
        componentRef:
          name: comp-compare
        inputs:
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--steps_image'']}}'
            clusters:
              componentInputParameter: clusters
            config:
              componentInputParameter: config
            history:
              componentInputParameter: history
            pipelinechannel--steps_image:
              componentInputParameter: steps_image
        taskInfo:
          name: compare
      deadline:
        cachingOptions: {}
        componentRef:
          name: comp-deadline
        inputs:
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--steps_image'']}}'
            deadline_s:
              runtimeValue:
                constant: 21600.0
            pipelinechannel--steps_image:
              componentInputParameter: steps_image
        taskInfo:
          name: deadline
  inputDefinitions:
    parameters:
      clusters:
        defaultValue: ''
        description: The clusters to compare, by their names in the history, with
          commas between them.
        isOptional: true
        parameterType: STRING
      config:
        defaultValue: auto-job
        description: A preset's name, or the name of a ConfigMap with a config.yaml
          in the pipeline's namespace.
        isOptional: true
        parameterType: STRING
      history:
        defaultValue: ''
        description: 'Where runs are kept, such as s3://bucket/nccl. Empty: as the
          configuration says.'
        isOptional: true
        parameterType: STRING
      steps_image:
        defaultValue: localhost/nccl-sweep:0.1.0
        description: The image of the pipeline's own steps, built from containers/steps.Containerfile.
        isOptional: true
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
---
platforms:
  kubernetes:
    deploymentSpec:
      executors:
        exec-compare:
          activeDeadlineSeconds: '900'
          podMetadata:
            annotations:
              cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
              karpenter.sh/do-not-disrupt: 'true'
        exec-deadline:
          activeDeadlineSeconds: '22500'
          fieldPathAsEnv:
          - fieldPath: metadata.labels['workflows.argoproj.io/workflow']
            name: NCCL_SWEEP_WORKFLOW
          podMetadata:
            annotations:
              cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
              karpenter.sh/do-not-disrupt: 'true'
          secretAsVolume:
          - mountPath: /etc/nccl-sweep/notify
            optional: true
            secretName: nccl-sweep-notify
            secretNameParameter:
              runtimeValue:
                constant: nccl-sweep-notify
# Written by `nccl-sweep compile`, which replaces or removes this file.
