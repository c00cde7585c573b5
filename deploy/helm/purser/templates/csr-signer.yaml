{{- define "purser.csr-signer" }}
{{- $values := .Values.csrSigner }}
{{- $serving := $values.kubeletServing }}
{{- if and $serving.approve (not (or $serving.dnsNames $serving.cidrs $serving.grants)) }}
{{- fail "csrSigner.kubeletServing.approve needs dnsNames, cidrs or grants" }}
{{- end }}

{{- $signerNames := dict "kubeletClient" "kube-apiserver-client-kubelet" "kubeletServing" "kubelet-serving" "kubeApiserverClient" "kube-apiserver-client" "legacyUnknown" "legacy-unknown" }}
{{- $custom := list }}
{{- range $values.signerDomains }}{{ $custom = append $custom (printf "%s/*" .) }}{{ end }}
{{- $signs := $custom }}
{{- $cas := dict }}
{{- range $signer, $secret := $values.caSecrets }}
{{- if $secret }}
{{- $_ := set $cas (kebabcase $signer) $secret }}
{{- $signs = append $signs (printf "kubernetes.io/%s" (get $signerNames $signer)) }}
{{- end }}
{{- end }}
{{- $approves := $custom }}
{{- if $values.approveNodeClients }}{{ $approves = append $approves "kubernetes.io/kube-apiserver-client-kubelet" }}{{ end }}
{{- if $serving.approve }}{{ $approves = append $approves "kubernetes.io/kubelet-serving" }}{{ end }}
{{- $vault := $values.vault }}
{{- $pkcs11 := $values.pkcs11 }}
{{- if and $vault.address (eq (empty $vault.tokenSecret) (empty $vault.role)) }}
{{- fail "csrSigner.vault.address needs one of tokenSecret and role" }}
{{- end }}
{{- if and $pkcs11.module (not (and $pkcs11.volume $pkcs11.pinSecret)) }}
{{- fail "csrSigner.pkcs11.module needs volume and pinSecret" }}
{{- end }}
{{- $keys := dict }}
{{- range $signer, $key := $values.caKeys }}
{{- if $key }}
{{- if not (get $values.caSecrets $signer) }}{{ fail (printf "csrSigner.caKeys.%s needs the CA's certificate in caSecrets.%s" $signer $signer) }}{{ end }}
{{- $_ := set $keys (kebabcase $signer) $key }}
{{- end }}
{{- end }}
{{- range concat (values $keys) (values $values.signerKeys) }}
{{- if and (hasPrefix "vault:" .) (not $vault.address) }}{{ fail "a vault: key needs csrSigner.vault.address" }}{{ end }}
{{- if and (hasPrefix "pkcs11:" .) (not $pkcs11.module) }}{{ fail "a pkcs11: key needs csrSigner.pkcs11.module" }}{{ end }}
{{- end }}
{{- $volumes := dict }}
{{- if $vault.address }}
{{- with $vault.caConfigMap }}{{ $_ := set $volumes "vault-ca" (dict "configMap" (dict "name" .)) }}{{ end }}
{{- $account := dict "serviceAccountToken" (dict "path" "token" "audience" $vault.audience "expirationSeconds" 3600) }}
{{- $_ := set $volumes "vault-token" (ternary (dict "projected" (dict "sources" (list $account))) (dict "secret" (dict "secretName" $vault.tokenSecret)) (empty $vault.tokenSecret)) }}
{{- end }}
{{- if $pkcs11.module }}
{{- $_ := set $volumes "pkcs11" $pkcs11.volume }}
{{- $_ := set $volumes "pkcs11-pin" (dict "secret" (dict "secretName" $pkcs11.pinSecret)) }}
{{- end }}
{{- $store := printf "%s-signer-cas" (include "purser.fullname" .) }}
peers: [stats-aggregator]
elects: true
args:
  - --protected-ca-files=/etc/purser/tls/ca.crt
  {{- if $cas }}
  - --cluster-signing-duration={{ $values.signingDuration }}
  {{- end }}
  {{- range $signer, $_ := $cas }}
  - --cluster-signing-{{ $signer }}-cert-file=/etc/purser/signers/{{ $signer }}/tls.crt
  - {{ printf "--cluster-signing-%s-key-file=%s" $signer (get $keys $signer | default (printf "/etc/purser/signers/%s/tls.key" $signer)) | quote }}
  {{- end }}
  {{- if $values.approveNodeClients }}
  - --approve-node-clients
  {{- end }}
  {{- if $serving.approve }}
  - --approve-kubelet-serving
  {{- range $flag, $items := dict "kubelet-serving-dns-names" $serving.dnsNames "kubelet-serving-cidrs" $serving.cidrs "kubelet-serving-grants" $serving.grants "apiserver-hosts" $serving.apiserverHosts "service-cluster-ip-range" $serving.serviceCidrs }}
  {{- range $items }}
  - {{ printf "--%s=%s" $flag . | quote }}
  {{- end }}
  {{- end }}
  {{- end }}
  {{- range $values.signerDomains }}
  - {{ printf "--signer-domains=%s" . | quote }}
  {{- end }}
  {{- if $custom }}
  - --signer-ca-store={{ $store }}
  {{- end }}
  {{- range $name, $key := $values.signerKeys }}
  - {{ printf "--signer-keys=%s=%s" $name $key | quote }}
  {{- end }}
  {{- if $vault.address }}
  - {{ printf "--vault-address=%s" $vault.address | quote }}
  {{- if $vault.caConfigMap }}
  - --vault-ca-file=/etc/purser/vault-ca/ca.crt
  {{- end }}
  {{- if $vault.role }}
  - {{ printf "--vault-kubernetes-role=%s" $vault.role | quote }}
  - {{ printf "--vault-kubernetes-mount=%s" $vault.authMount | quote }}
  - --vault-kubernetes-token-file=/etc/purser/vault-token/token
  {{- else }}
  - --vault-token-file=/etc/purser/vault-token/token
  {{- end }}
  {{- end }}
  {{- if $pkcs11.module }}
  - {{ printf "--pkcs11-module=/etc/purser/pkcs11/%s" $pkcs11.module | quote }}
  - --pkcs11-pin-file=/etc/purser/pkcs11-pin/pin
  {{- end }}
  {{- if $values.cleanRequests }}
  - --clean-requests
  {{- end }}
{{- if $pkcs11.module }}
env:
  # The image has only the libraries that csr-signer itself needs.
  - {name: LD_LIBRARY_PATH, value: {{ printf "/etc/purser/pkcs11/%s" $pkcs11.module | dir | quote }}}
{{- end }}
volumeMounts:
  {{- range $name, $_ := $volumes }}
  - {name: {{ $name }}, mountPath: /etc/purser/{{ $name }}, readOnly: true}
  {{- end }}
  {{- range $signer, $_ := $cas }}
  - {name: {{ $signer }}, mountPath: /etc/purser/signers/{{ $signer }}, readOnly: true}
  {{- end }}
volumes:
  {{- range $name, $source := $volumes }}
  - {{ merge (dict "name" $name) $source | toJson }}
  {{- end }}
  {{- range $signer, $secret := $cas }}
  - {name: {{ $signer }}, secret: {secretName: {{ quote $secret }}}}
  {{- end }}
clusterRules:
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [get, list, watch]}
  {{- with $signs }}
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests/status], verbs: [update]}
  - {apiGroups: [certificates.k8s.io], resources: [signers], verbs: [sign], resourceNames: {{ toJson . }}}
  {{- end }}
  {{- with $approves }}
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests/approval], verbs: [update]}
  - {apiGroups: [certificates.k8s.io], resources: [signers], verbs: [approve], resourceNames: {{ toJson . }}}
  {{- end }}
  {{- if $values.approveNodeClients }}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  {{- end }}
  {{- if $serving.approve }}
  - {apiGroups: [""], resources: [nodes, services], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list, watch]}
  {{- end }}
  {{- if $custom }}
  - {apiGroups: [purser.dev], resources: [signers], verbs: [list, watch]}
  - {apiGroups: [purser.dev], resources: [signers/status], verbs: [patch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - {apiGroups: [certificates.k8s.io], resources: [podcertificaterequests], verbs: [list, watch]}
  - {apiGroups: [certificates.k8s.io], resources: [podcertificaterequests/status], verbs: [update]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  - {apiGroups: [certificates.k8s.io], resources: [clustertrustbundles], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [certificates.k8s.io], resources: [signers], verbs: [attest], resourceNames: {{ toJson $custom }}}
  # With a name, create allows only a server-side apply.
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch, create, patch], resourceNames: [purser-trust-bundle]}
  # The cluster's client CAs, which no Signer may use.
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch], resourceNames: [extension-apiserver-authentication]}
  {{- end }}
  {{- if $values.cleanRequests }}
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [delete]}
  {{- end }}
{{- if $custom }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [secrets], verbs: [patch], resourceNames: [{{ quote $store }}]}
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch], resourceNames: [kube-root-ca.crt]}
{{- end }}
elsewhere:
  # Events about cluster-scoped objects live here, and so do the API server's addresses.
  default:
    rules:
      - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
      {{- if $serving.approve }}
      - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
      {{- end }}

{{- end }}

{{- include "purser.service" (dict "root" . "component" "csr-signer") }}

{{- if and .Values.csrSigner.enabled .Values.csrSigner.signerDomains }}
---
{{- /* Rendered empty, so that csr-signer needs no right to create Secrets. Kept, since pods trust its CAs. */}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
apiVersion: v1
kind: Secret
{{ include "purser.metadata" (dict "root" . "component" "csr-signer" "annotations" $keep "name" (printf "%s-signer-cas" (include "purser.fullname" .))) }}
type: Opaque
{{- end }}
