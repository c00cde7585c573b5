{{- /* Templates rather than files in crds/, which Helm never upgrades. */}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- if not (include "purser.isAnothers" (dict "root" $ "apiVersion" $crd.apiVersion "kind" $crd.kind "name" $crd.metadata.name "namespace" "")) }}
{{- $_ := set $crd.metadata "annotations" (merge (include "purser.keep" $ | fromYaml) ($crd.metadata.annotations | default dict) ($.Values.commonAnnotations | default dict)) }}
{{- with merge dict ($.Values.commonLabels | default dict) (($.Values.global | default dict).commonLabels | default dict) }}
{{- $_ := set $crd.metadata "labels" . }}
{{- end }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
