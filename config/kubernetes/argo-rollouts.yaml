# For Argo Rollouts 1.8 or later. `worse` rolls back, and `no_worse` twice in a row goes on.
# After an hour with neither, the Rollout pauses for a person to decide.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: mcpblame
spec:
  args:
    - name: server
    - name: build
    - name: token # the Secret must be in the Rollout's namespace
      valueFrom:
        secretKeyRef: {name: mcpblame-watch, key: MCPBLAME_ADMIN_TOKEN}
  metrics:
    - name: no-worse
      interval: 30s
      count: 120
      inconclusiveLimit: 120
      failureLimit: 0
      consecutiveErrorLimit: 360 # an hour of tries. The default of 4 aborts a rollout when watch restarts
      consecutiveSuccessLimit: 2
      successCondition: result.verdict == "no_worse"
      failureCondition: result.verdict == "worse"
      provider:
        web:
          url: http://mcpblame-watch.mcp:8809/gate?server={{args.server}}&candidate={{args.build}}
          headers: [{key: Authorization, value: "Bearer {{args.token}}"}]
          jsonPath: "{$}" # the whole answer, so that the AnalysisRun shows the reason
          timeoutSeconds: 20
---
# A stand-in for your own. The lines that mcpblame needs have a comment.
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: billing
  labels:
    mcpblame: beside-server # adds the sidecar
spec:
  replicas: 10
  strategy:
    canary:
      steps:
        - setWeight: 10
        - analysis: # waits for the verdict
            templates: [{templateName: mcpblame}]
            args:
              - {name: server, value: billing}
              - name: build
                valueFrom: {podTemplateHashValue: Latest}
  selector:
    matchLabels: {app.kubernetes.io/name: billing}
  template:
    metadata:
      labels: {app.kubernetes.io/name: billing}
      annotations:
        mcpblame/server: billing # its name in records and metrics
        mcpblame/upstream: http://127.0.0.1:8000/mcp # where it listens in the pod
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: registry.example.com/billing-mcp:2.0.1
          lifecycle:
            preStop: # calls still come until the sidecar has sent its clients elsewhere
              sleep: {seconds: 10}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
