{{- $config := include "config" . | fromJson }}
{{- $own := printf "nccl-sweep-%s" .Release.Name }}
{{- $workers := dig "kubernetes" "namespace" $own $config }}
{{- if .Values.monitoring.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}-monitoring
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson .Values.monitoring.labels }}
spec: {{ .Files.Get "files/rules.yaml" | fromYaml | toJson }}
{{- end }}
{{- if .Values.monitoring.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-monitoring
  namespace: {{ .Release.Namespace }}
  labels: {grafana_dashboard: "1"}
data:
  nccl-sweep.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
