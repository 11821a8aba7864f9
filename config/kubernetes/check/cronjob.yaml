# The Job fails when the server has broken its contract (exit code 1) or cannot be asked (2).
apiVersion: batch/v1
kind: CronJob
metadata:
  name: mcpblame-check-crm
spec:
  schedule: "*/15 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # Another try could meet a good replica, and hide the finding.
      backoffLimit: 0
      activeDeadlineSeconds: 300
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          containers:
            - name: check
              image: mcpblame
              # Many samples, so that one replica in five is likely to be met.
              args: [check, /baselines/crm.json, --url=http://crm/mcp, --samples=20]
              resources:
                requests: {cpu: 50m, memory: 64Mi}
                limits: {memory: 512Mi}
              securityContext:
                runAsNonRoot: true
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
              volumeMounts:
                - {name: baselines, mountPath: /baselines, readOnly: true}
          volumes:
            - name: baselines
              configMap: {name: mcpblame-baselines}
