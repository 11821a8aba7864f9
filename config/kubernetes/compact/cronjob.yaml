# Merges the sidecars' small files in the bucket, and summarises each day once it is over.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: mcpblame-compact
spec:
  schedule: "10 1,7,13,19 * * *"
  timeZone: Etc/UTC # the first run comes just over an hour after the day has ended
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      # A run that is stopped loses nothing, and the next goes on from there.
      activeDeadlineSeconds: 18000
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          containers:
            - name: compact
              image: mcpblame
              args: [compact, $(MCPBLAME_SHIP)]
              env:
                - {name: TMPDIR, value: /scratch}
              envFrom:
                - configMapRef: {name: mcpblame}
                - secretRef: {name: mcpblame, optional: true}
                # It alone needs the right to delete, so it can have credentials of its own.
                - secretRef: {name: mcpblame-compact, optional: true}
              resources:
                requests: {cpu: 500m, memory: 512Mi}
                limits: {memory: 2Gi}
              securityContext:
                runAsNonRoot: true
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
              volumeMounts:
                - {name: scratch, mountPath: /scratch}
          volumes:
            - name: scratch # one day's tables
              emptyDir: {}
