apiVersion: 1
providers:
  - name: purser
    folder: purser
    type: file
    options: {path: /etc/purser/dashboards}
