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
peers: [stats-aggregator]
elects: true
args:
  - --protected-ca-files=/etc/purser/tls/ca.crt
  {{- if $cas }}
  - --cluster-signing-duration={{ $values.signingDuration }}
  {{- end }}
  {{- range $signer, $_ := $cas }}
  - --cluster-signing-{{ $signer }}-cert-file=/etc/purser/signers/{{ $signer }}/tls.crt
  - --cluster-signing-{{ $signer }}-key-file=/etc/purser/signers/{{ $signer }}/tls.key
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
  {{- if $values.cleanRequests }}
  - --clean-requests
  {{- end }}
volumeMounts:
  {{- range $signer, $_ := $cas }}
  - {name: {{ $signer }}, mountPath: /etc/purser/signers/{{ $signer }}, readOnly: true}
  {{- end }}
volumes:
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
  # The cluster's client CAs, which no Signer may use.
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch], resourceNames: [extension-apiserver-authentication]}
  {{- end }}
  {{- if $values.cleanRequests }}
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [delete]}
  {{- end }}
{{- if $custom }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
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
