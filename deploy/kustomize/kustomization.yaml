apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - purser.yaml
patches:
  # A Job cannot change, and this one's name does not follow an overlay. So it must not stay.
  - target: {kind: Job}
    patch: |
      - {op: add, path: /spec/ttlSecondsAfterFinished, value: 0}
      - {op: add, path: /spec/activeDeadlineSeconds, value: 600}
