# PIPELINE DEFINITION
# Name: nccl-sweep
# Description: Check the GPU nodes, sweep their collectives, and report whether the result is good.
# Inputs:
#    algorithms: str [Default: '']
#    cluster: str [Default: '']
#    collectives: str [Default: '']
#    config: str [Default: 'auto-job']
#    fail_on: str [Default: 'fail']
#    history: str [Default: '']
#    max_bytes: str [Default: '']
#    min_bytes: str [Default: '']
#    namespace: str [Default: '']
#    node_selector: str [Default: '']
#    nodes: str [Default: '']
#    protocols: str [Default: '']
#    steps_image: str [Default: 'localhost/nccl-sweep:0.1.0']
#    worker_image: str [Default: '']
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
  comp-exit-handler-1:
    dag:
      tasks:
        analyze:
          cachingOptions: {}
          componentRef:
            name: comp-analyze
          dependentTasks:
          - plan
          - sweep
          inputs:
            artifacts:
              plan:
                taskOutputArtifact:
                  outputArtifactKey: plan
                  producerTask: plan
              record_in:
                taskOutputArtifact:
                  outputArtifactKey: record
                  producerTask: sweep
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--steps_image'']}}'
              pipelinechannel--steps_image:
                componentInputParameter: pipelinechannel--steps_image
          taskInfo:
            name: analyze
        completion-gate:
          cachingOptions: {}
          componentRef:
            name: comp-completion-gate
          dependentTasks:
          - notify
          - plan
          - report
          inputs:
            artifacts:
              plan:
                taskOutputArtifact:
                  outputArtifactKey: plan
                  producerTask: plan
              record_in:
                taskOutputArtifact:
                  outputArtifactKey: record
                  producerTask: report
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--steps_image'']}}'
              fail_on:
                componentInputParameter: pipelinechannel--fail_on
              pipelinechannel--steps_image:
                componentInputParameter: pipelinechannel--steps_image
          taskInfo:
            name: completion-gate
        deadline:
          cachingOptions: {}
          componentRef:
            name: comp-deadline
          inputs:
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--steps_image'']}}'
              cluster:
                componentInputParameter: pipelinechannel--cluster
              config:
                componentInputParameter: pipelinechannel--config
              deadline_s:
                runtimeValue:
                  constant: 21600.0
              default_namespace:
                runtimeValue:
                  constant: nccl-sweep
              namespace:
                componentInputParameter: pipelinechannel--namespace
              pipelinechannel--steps_image:
                componentInputParameter: pipelinechannel--steps_image
              run_id:
                runtimeValue:
                  constant: '{{$.pipeline_job_uuid}}'
          taskInfo:
            name: deadline
        gate:
          cachingOptions: {}
          componentRef:
            name: comp-gate
          dependentTasks:
          - completion-gate
          - plan
          - report
          inputs:
            artifacts:
              plan:
                taskOutputArtifact:
                  outputArtifactKey: plan
                  producerTask: plan
              record_in:
                taskOutputArtifact:
                  outputArtifactKey: record
                  producerTask: report
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--steps_image'']}}'
              fail_on:
                componentInputParameter: pipelinechannel--fail_on
              pipelinechannel--steps_image:
                componentInputParameter: pipelinechannel--steps_image
          taskInfo:
            name: gate
        notify:
          cachingOptions: {}
          componentRef:
            name: comp-notify
          dependentTasks:
          - plan
          - report
          inputs:
            artifacts:
              plan:
                taskOutputArtifact:
                  outputArtifactKey: plan
                  producerTask: plan
              record_in:
                taskOutputArtifact:
                  outputArtifactKey: record
                  producerTask: report
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--steps_image'']}}'
              pipelinechannel--steps_image:
                componentInputParameter: pipelinechannel--steps_image
          taskInfo:
            name: notify
        plan:
          cachingOptions: {}
          componentRef:
            name: comp-plan
          inputs:
            parameters:
              algorithms:
                componentInputParameter: pipelinechannel--algorithms
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--steps_image'']}}'
              cluster:
                componentInputParameter: pipelinechannel--cluster
              collectives:
                componentInputParameter: pipelinechannel--collectives
              config:
                componentInputParameter: pipelinechannel--config
              deadline_s:
                runtimeValue:
                  constant: 21600.0
              default_namespace:
                runtimeValue:
                  constant: nccl-sweep
              fail_on:
                componentInputParameter: pipelinechannel--fail_on
              history:
                componentInputParameter: pipelinechannel--history
              installation:
                runtimeValue:
                  constant: nccl-sweep
              max_bytes:
                componentInputParameter: pipelinechannel--max_bytes
              min_bytes:
                componentInputParameter: pipelinechannel--min_bytes
              namespace:
                componentInputParameter: pipelinechannel--namespace
              node_selector:
                componentInputParameter: pipelinechannel--node_selector
              nodes:
                componentInputParameter: pipelinechannel--nodes
              pipeline:
                runtimeValue:
                  constant: sweep
              pipelinechannel--steps_image:
                componentInputParameter: pipelinechannel--steps_image
              protocols:
                componentInputParameter: pipelinechannel--protocols
              run_id:
                runtimeValue:
                  constant: '{{$.pipeline_job_uuid}}'
              steps_image:
                componentInputParameter: pipelinechannel--steps_image
              worker_image:
                componentInputParameter: pipelinechannel--worker_image
          taskInfo:
            name: plan
        preflight:
          cachingOptions: {}
          componentRef:
            name: comp-preflight
          dependentTasks:
          - plan
          inputs:
            artifacts:
              plan:
                taskOutputArtifact:
                  outputArtifactKey: plan
                  producerTask: plan
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--steps_image'']}}'
              pipelinechannel--steps_image:
                componentInputParameter: pipelinechannel--steps_image
          taskInfo:
            name: preflight
        report:
          cachingOptions: {}
          componentRef:
            name: comp-report
          dependentTasks:
          - analyze
          inputs:
            artifacts:
              record_in:
                taskOutputArtifact:
                  outputArtifactKey: record
                  producerTask: analyze
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--steps_image'']}}'
              pipelinechannel--steps_image:
                componentInputParameter: pipelinechannel--steps_image
          taskInfo:
            name: report
        sweep:
          cachingOptions: {}
          componentRef:
            name: comp-sweep
          dependentTasks:
          - plan
          - preflight
          inputs:
            artifacts:
              plan:
                taskOutputArtifact:
                  outputArtifactKey: plan
                  producerTask: plan
              record_in:
                taskOutputArtifact:
                  outputArtifactKey: record
                  producerTask: preflight
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--steps_image'']}}'
              pipelinechannel--steps_image:
                componentInputParameter: pipelinechannel--steps_image
          taskInfo:
            name: sweep
    inputDefinitions:
      parameters:
        pipelinechannel--algorithms:
          parameterType: STRING
        pipelinechannel--cluster:
          parameterType: STRING
        pipelinechannel--collectives:
          parameterType: STRING
        pipelinechannel--config:
          parameterType: STRING
        pipelinechannel--fail_on:
          parameterType: STRING
        pipelinechannel--history:
          parameterType: STRING
        pipelinechannel--max_bytes:
          parameterType: STRING
        pipelinechannel--min_bytes:
          parameterType: STRING
        pipelinechannel--namespace:
          parameterType: STRING
        pipelinechannel--node_selector:
          parameterType: STRING
        pipelinechannel--nodes:
          parameterType: STRING
        pipelinechannel--protocols:
          parameterType: STRING
        pipelinechannel--steps_image:
          parameterType: STRING
        pipelinechannel--worker_image:
          parameterType: STRING
  comp-gate:
    executorLabel: exec-gate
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
  comp-report:
    executorLabel: exec-report
    inputDefinitions:
      artifacts:
        record_in:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
    outputDefinitions:
      artifacts:
        acceptance:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
        evidence:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        headline:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
        measurements:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
        metrics:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        record:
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
        tickets:
          artifactType:
            schemaTitle: system.Markdown
            schemaVersion: 0.0.1
        tickets_json:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        Output:
          parameterType: STRING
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

        image: '{{$.inputs.parameters[''pipelinechannel--steps_image'']}}'
        resources:
          cpuRequest: 0.25
          memoryLimit: 4.294967296
          memoryRequest: 0.536870912
          resourceCpuRequest: 250m
          resourceMemoryLimit: 4Gi
          resourceMemoryRequest: 512Mi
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

        image: '{{$.inputs.parameters[''pipelinechannel--steps_image'']}}'
        resources:
          cpuRequest: 0.25
          memoryLimit: 4.294967296
          memoryRequest: 0.536870912
          resourceCpuRequest: 250m
          resourceMemoryLimit: 4Gi
          resourceMemoryRequest: 512Mi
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
    exec-gate:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - gate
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

          def gate(record_in: Input[Artifact], fail_on: str = "fail", plan: Input[Artifact] = None) -> None:
              """Fail the run if the verdict is bad."""
              from pathlib import Path

              from nccl_sweep.components.runtime import tasks

              tasks.gate(Path(record_in.path), fail_on, plan and Path(plan.path))

        image: '{{$.inputs.parameters[''pipelinechannel--steps_image'']}}'
        resources:
          cpuRequest: 0.25
          memoryLimit: 4.294967296
          memoryRequest: 0.536870912
          resourceCpuRequest: 250m
          resourceMemoryLimit: 4Gi
          resourceMemoryRequest: 512Mi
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

        image: '{{$.inputs.parameters[''pipelinechannel--steps_image'']}}'
        resources:
          cpuRequest: 0.25
          memoryLimit: 4.294967296
          memoryRequest: 0.536870912
          resourceCpuRequest: 250m
          resourceMemoryLimit: 4Gi
          resourceMemoryRequest: 512Mi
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

        image: '{{$.inputs.parameters[''pipelinechannel--steps_image'']}}'
        resources:
          cpuRequest: 0.25
          memoryLimit: 4.294967296
          memoryRequest: 0.536870912
          resourceCpuRequest: 250m
          resourceMemoryLimit: 4Gi
          resourceMemoryRequest: 512Mi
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

        image: '{{$.inputs.parameters[''pipelinechannel--steps_image'']}}'
        resources:
          cpuRequest: 0.25
          memoryLimit: 4.294967296
          memoryRequest: 0.536870912
          resourceCpuRequest: 250m
          resourceMemoryLimit: 4Gi
          resourceMemoryRequest: 512Mi
    exec-report:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - report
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

          def report(
              record_in: Input[Artifact],
              report: Output[HTML],
              summary: Output[Markdown],
              headline: Output[Metrics],
              record: Output[Artifact],
              measurements: Output[Dataset],
              metrics: Output[Artifact],
              evidence: Output[Artifact],
              acceptance: Output[Dataset],
              tickets: Output[Markdown],
              tickets_json: Output[Artifact],
          ) -> str:
              """Write the report, whatever the verdict, and give the verdict."""
              from pathlib import Path

              from nccl_sweep.components.runtime import tasks

              artifacts = {
                  "report.html": report, "summary.md": summary, "headline.json": headline, "run.json": record,
                  "measurements.csv": measurements, "metrics.prom": metrics, "evidence.txt": evidence,
                  "acceptance.csv": acceptance, "tickets.md": tickets, "tickets.json": tickets_json,
              }  # fmt: skip
              figures = tasks.report(Path(record_in.path), {name: Path(artifact.path) for name, artifact in artifacts.items()})
              for name, value in figures.items():
                  headline.log_metric(name, value)
              return str(figures["verdict"])

        image: '{{$.inputs.parameters[''pipelinechannel--steps_image'']}}'
        resources:
          cpuRequest: 0.25
          memoryLimit: 4.294967296
          memoryRequest: 0.536870912
          resourceCpuRequest: 250m
          resourceMemoryLimit: 4Gi
          resourceMemoryRequest: 512Mi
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

        image: '{{$.inputs.parameters[''pipelinechannel--steps_image'']}}'
        resources:
          cpuRequest: 0.25
          memoryLimit: 4.294967296
          memoryRequest: 0.536870912
          resourceCpuRequest: 250m
          resourceMemoryLimit: 4Gi
          resourceMemoryRequest: 512Mi
pipelineInfo:
  description: Check the GPU nodes, sweep their collectives, and report whether the
    result is good.
  name: nccl-sweep
root:
  dag:
    tasks:
      cleanup:
        cachingOptions: {}
        componentRef:
          name: comp-cleanup
        dependentTasks:
        - exit-handler-1
        inputs:
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--steps_image'']}}'
            cluster:
              componentInputParameter: cluster
            config:
              componentInputParameter: config
            default_namespace:
              runtimeValue:
                constant: nccl-sweep
            namespace:
              componentInputParameter: namespace
            pipelinechannel--steps_image:
              componentInputParameter: steps_image
            run_id:
              runtimeValue:
                constant: '{{$.pipeline_job_uuid}}'
        taskInfo:
          name: cleanup
        triggerPolicy:
          strategy: ALL_UPSTREAM_TASKS_COMPLETED
      exit-handler-1:
        componentRef:
          name: comp-exit-handler-1
        inputs:
          parameters:
            pipelinechannel--algorithms:
              componentInputParameter: algorithms
            pipelinechannel--cluster:
              componentInputParameter: cluster
            pipelinechannel--collectives:
              componentInputParameter: collectives
            pipelinechannel--config:
              componentInputParameter: config
            pipelinechannel--fail_on:
              componentInputParameter: fail_on
            pipelinechannel--history:
              componentInputParameter: history
            pipelinechannel--max_bytes:
              componentInputParameter: max_bytes
            pipelinechannel--min_bytes:
              componentInputParameter: min_bytes
            pipelinechannel--namespace:
              componentInputParameter: namespace
            pipelinechannel--node_selector:
              componentInputParameter: node_selector
            pipelinechannel--nodes:
              componentInputParameter: nodes
            pipelinechannel--protocols:
              componentInputParameter: protocols
            pipelinechannel--steps_image:
              componentInputParameter: steps_image
            pipelinechannel--worker_image:
              componentInputParameter: worker_image
        taskInfo:
          name: steps
  inputDefinitions:
    parameters:
      algorithms:
        defaultValue: ''
        description: 'Such as default,ring,tree,nvls. Empty: as the configuration
          says.'
        isOptional: true
        parameterType: STRING
      cluster:
        defaultValue: ''
        description: 'The cluster''s name in reports and history. Empty: as the configuration
          says.'
        isOptional: true
        parameterType: STRING
      collectives:
        defaultValue: ''
        description: 'Such as all_reduce,all_gather,reduce_scatter,alltoall. Empty:
          as the configuration says.'
        isOptional: true
        parameterType: STRING
      config:
        defaultValue: auto-job
        description: A preset's name, or the name of a ConfigMap with a config.yaml
          in the pipeline's namespace.
        isOptional: true
        parameterType: STRING
      fail_on:
        defaultValue: fail
        description: 'Which verdicts fail the run: fail (a failing or incomplete one),
          warn (a warning too), or never.'
        isOptional: true
        parameterType: STRING
      history:
        defaultValue: ''
        description: 'Where runs are kept, such as s3://bucket/nccl. Empty: as the
          configuration says.'
        isOptional: true
        parameterType: STRING
      max_bytes:
        defaultValue: ''
        description: 'The largest size, such as 8G. Empty: as the configuration says.'
        isOptional: true
        parameterType: STRING
      min_bytes:
        defaultValue: ''
        description: 'The smallest size, such as 8 or 64K. Empty: as the configuration
          says.'
        isOptional: true
        parameterType: STRING
      namespace:
        defaultValue: ''
        description: 'Where the workers run. Empty: as the configuration says.'
        isOptional: true
        parameterType: STRING
      node_selector:
        defaultValue: ''
        description: 'Which nodes: label=value,label=value. Empty: as the configuration
          says.'
        isOptional: true
        parameterType: STRING
      nodes:
        defaultValue: ''
        description: 'How many nodes: a number, all, or a range such as 4-16. Empty:
          as the configuration says.'
        isOptional: true
        parameterType: STRING
      protocols:
        defaultValue: ''
        description: 'Such as default,ll,simple. Empty: as the configuration says.'
        isOptional: true
        parameterType: STRING
      steps_image:
        defaultValue: localhost/nccl-sweep:0.1.0
        description: The image of the pipeline's own steps, built from containers/steps.Containerfile.
        isOptional: true
        parameterType: STRING
      worker_image:
        defaultValue: ''
        description: 'The image under test, with Python and PyTorch. Empty: as the
          configuration says.'
        isOptional: true
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
---
platforms:
  kubernetes:
    deploymentSpec:
      executors:
        exec-analyze:
          activeDeadlineSeconds: '900'
          podMetadata:
            annotations:
              cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
              karpenter.sh/do-not-disrupt: 'true'
        exec-cleanup:
          activeDeadlineSeconds: '900'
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
        exec-completion-gate:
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
        exec-gate:
          activeDeadlineSeconds: '900'
          podMetadata:
            annotations:
              cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
              karpenter.sh/do-not-disrupt: 'true'
        exec-notify:
          activeDeadlineSeconds: '900'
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
        exec-plan:
          activeDeadlineSeconds: '900'
          fieldPathAsEnv:
          - fieldPath: metadata.labels['workflows.argoproj.io/workflow']
            name: NCCL_SWEEP_WORKFLOW
          podMetadata:
            annotations:
              cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
              karpenter.sh/do-not-disrupt: 'true'
        exec-preflight:
          activeDeadlineSeconds: '21600'
          podMetadata:
            annotations:
              cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
              karpenter.sh/do-not-disrupt: 'true'
        exec-report:
          activeDeadlineSeconds: '900'
          podMetadata:
            annotations:
              cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
              karpenter.sh/do-not-disrupt: 'true'
        exec-sweep:
          activeDeadlineSeconds: '21600'
          podMetadata:
            annotations:
              cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
              karpenter.sh/do-not-disrupt: 'true'
# Written by `nccl-sweep compile`, which replaces or removes this file.
