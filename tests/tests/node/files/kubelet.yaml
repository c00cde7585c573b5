apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  x509: {clientCAFile: /run/node/ca.crt}
rotateCertificates: true
serverTLSBootstrap: true
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
volumePluginDir: /run/node/volume-plugins
clusterDomain: cluster.local
clusterDNS: [192.0.2.1]
resolvConf: ""
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 10Mi}
oomScoreAdj: 0
# So that a changed Secret reaches a pod within seconds.
syncFrequency: 5s
nodeStatusUpdateFrequency: 2s
featureGates: {PodCertificateRequest: true, ClusterTrustBundle: true, ClusterTrustBundleProjection: true}
