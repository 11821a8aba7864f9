# For the Prometheus operator.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: mcpblame-sidecars
spec:
  selector:
    matchLabels: {mcpblame/sidecar: "true"}
  podMetricsEndpoints:
    - port: mcpblame-admin
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: mcpblame-watch
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: mcpblame-watch}
  podMetricsEndpoints:
    - port: mcpblame-admin
      authorization: {credentials: {name: mcpblame-watch, key: MCPBLAME_ADMIN_TOKEN}}
