# A sidecar through which an agent reaches its servers. Other pods cannot use it.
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
        - name: mcpblame
          image: mcpblame
          restartPolicy: Always # a native sidecar: it starts first, and is stopped last
          args:
            - http
            - --config=/etc/mcpblame/config.toml
            - --run-id-header=X-Run-Id
            - --tenant-header=X-Tenant
            - --admin=0.0.0.0:8809
            - --label=namespace=$(POD_NAMESPACE)
            - --seal-after=1m
            - --max-log-bytes=512MiB
            - --stderr-format=json
          env:
            - name: MCPBLAME_SERVER
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['mcpblame/server']"}
            - name: MCPBLAME_UPSTREAM
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['mcpblame/upstream']"}
            - name: MCPBLAME_INSTANCE
              valueFrom:
                fieldRef: {fieldPath: "metadata.name"}
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: "metadata.namespace"}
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
            - {name: mcpblame-config, mountPath: /etc/mcpblame, readOnly: true}
      volumes:
        - name: mcpblame-spool
          emptyDir: {sizeLimit: 1Gi} # above --max-log-bytes, or the pod would be evicted first
        - name: mcpblame-config
          downwardAPI:
            items:
              - path: config.toml # empty for a pod that names its one server in the other annotations
                fieldRef: {fieldPath: "metadata.annotations['mcpblame/config']"}
