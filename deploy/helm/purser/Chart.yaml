apiVersion: v2
name: purser
description: Policy statistics, quotas, certificates and health for shared Kubernetes clusters
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [admission, quota, certificates, prometheus]
