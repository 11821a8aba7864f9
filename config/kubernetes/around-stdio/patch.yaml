# Puts the executable where an agent can launch it in place of its stdio servers. The wrappers
# only write files. A sidecar ships them, so the servers never see the bucket's credentials.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      labels: {mcpblame/sidecar: "true"} # for the PodMonitor and the NetworkPolicy
    spec:
      initContainers:
        - name: mcpblame-copy
          image: mcpblame
          args: [copy, /opt/mcpblame]
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 64Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: mcpblame-bin, mountPath: /opt/mcpblame}
        - name: mcpblame
          image: mcpblame
          restartPolicy: Always # a native sidecar: it is stopped last, and ships the last files
          args: [ship, --every=5s, --admin=0.0.0.0:8809, --format=json]
          envFrom:
            - configMapRef: {name: mcpblame}
            - secretRef: {name: mcpblame, optional: true}
          ports:
            - {name: mcpblame-admin, containerPort: 8809}
          # No probe depends on the server or the bucket.
          startupProbe:
            httpGet: {path: /readyz, port: 8809}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: 8809}
          livenessProbe:
            httpGet: {path: /healthz, port: 8809}
            timeoutSeconds: 5
          resources: # docs/reference/manifests.md says where these come from
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: mcpblame-spool, mountPath: /var/lib/mcpblame}
      containers:
        - name: agent
          volumeMounts:
            - {name: mcpblame-bin, mountPath: /opt/mcpblame, readOnly: true}
            - {name: mcpblame-spool, mountPath: /var/lib/mcpblame}
      volumes:
        - name: mcpblame-spool
          emptyDir: {sizeLimit: 1Gi} # above --max-log-bytes, or the pod would be evicted first
        - name: mcpblame-bin
          emptyDir: {}
