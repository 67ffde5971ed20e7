{{/* The configuration, as JSON. The step `plan` checks the rest of it. */}}
{{- define "config" }}
{{- $presets := .Files.Get "files/presets.yaml" | fromYaml }}
{{- if not (hasKey $presets .Values.preset) }}
{{- fail (printf "preset: choose from %s" (keys $presets | sortAlpha | join ", ")) }}
{{- end }}
{{- $config := mergeOverwrite (get $presets .Values.preset) (deepCopy .Values.config) }}
{{- $url := dig "history" "url" "" $config }}
{{- if and $url (or (not (contains "://" $url)) (hasPrefix "file:" $url)) (not (dig "history" "volume_claim" "" $config)) }}
{{- fail "config.history.url: a folder would be lost with the step's pod; use a bucket or history.volume_claim" }}
{{- end }}
{{- if include "secrets" $config }}
{{- fail "config: a secret would be stored in a ConfigMap; pass it with secretKeyRef or kubernetes.env_from" }}
{{- end }}
{{- toJson $config }}
{{- end }}

{{/* Not empty if the configuration holds a credential. The rules are those of core/types/credentials.py. */}}
{{- define "secrets" }}
{{- $text := regexReplaceAll `"name":("[^"]*"),"value"` (toRawJson .) "${1}" }}
{{- $env := regexReplaceAll `"name":("[^"]*"),"value"` (toRawJson (.env | default dict)) "${1}" }}
{{- $pairs := regexFindAll `("[A-Z_0-9]+":|[-\w]+=|--[-\w]+ +)\\?["']?[^"'\s,{}]+` $text -1 }}
{{- $names := `TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|KEY|AUTH|WEBHOOK|COOKIE|(^|[-_])(PASS|PAT|DSN|SAS|JWT)($|_)|_PWD$` }}
{{- range concat $pairs (regexFindAll `"\w+":"[^"]+` (regexReplaceAll `"secretKeyRef":\{[^}]*` $env "") -1) }}
{{- $name := regexFind `[-\w]+` . | upper | replace "TOKENIZER" "" | replace "PKEY" "" }}
{{- $value := regexReplaceAll `^"?[-\w]+"?[:= ]+\\?["']?` . "" }}
{{- $harmless := or (regexMatch `[-_](FILE|PATH|DIR|SOCK)$` $name) (regexMatch `(?i)^(\d{0,3}|true|false|yes|no|on|off|[-$].*)$` $value) }}
{{- if and (regexMatch $names $name) (not $harmless) }}named{{ end }}
{{- if and (hasPrefix `"` .) (regexMatch `^[A-Za-z0-9+=]{24,}$` $value) (regexMatch `\d` $value) (regexMatch `[A-Za-z]` $value) }}random{{ end }}
{{- end }}
{{- regexFind `://([^\s/:@"]*:[^\s/$"][^\s/"]*|[-\w]{20,})@|[?&]sig=|Signature=|Bearer [-\w]|PRIVATE KEY` $text }}
{{- regexFind `[^-\w/]((hf_|gh[pousr]_|github_pat_|AKIA|ASIA)\w{16}|(glpat-|nvapi-|sk-|xox[abp]-|eyJ)[-\w.]{20})` $text }}
{{- end }}
