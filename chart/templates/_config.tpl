{{/* The configuration, as JSON. The step `plan` checks the rest of it. */}}
{{- define "config" }}
{{- $presets := .Files.Get "files/presets.yaml" | fromYaml }}
{{- if not (hasKey $presets .Values.preset) }}
{{- fail (printf "preset: choose from %s" (keys $presets | sortAlpha | join ", ")) }}
{{- end }}
{{- $config := mergeOverwrite (get $presets .Values.preset) (deepCopy .Values.config) }}
{{- $url := dig "history" "url" "" $config }}
{{- if and $url (not (contains "://" $url)) (not (dig "history" "volume_claim" "" $config)) }}
{{- fail "config.history.url: a folder would be lost with the step's pod; use a bucket or history.volume_claim" }}
{{- end }}
{{- $name := `[A-Z_0-9]*(TOKEN|SECRET|PASSWORD|API_KEY|ACCESS_KEY)(_[A-Z_0-9]*)?` }}
{{- if regexMatch (printf `"%s"(:|,"value":)` $name) (toJson $config) }}
{{- fail "config: a secret would be stored in a ConfigMap; pass it with secretKeyRef or kubernetes.env_from" }}
{{- end }}
{{- toJson $config }}
{{- end }}
