# One sidecar for each replica of a server. It knows the build of every call, errors included.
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
            - --side=server
            - --listen=0.0.0.0:8808
            - --label=node=$(NODE_NAME)
            - --label=app=$(POD_APP) # Flagger's canary is known by it
            - --stop-delay=3s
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
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: "spec.nodeName"}
            - name: POD_APP
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['app']"}
            # A pod has one of these three labels, and the other two are empty.
            - name: DEPLOYMENT_HASH
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['pod-template-hash']"}
            - name: ROLLOUT_HASH
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['rollouts-pod-template-hash']"}
            - name: STATEFUL_SET_HASH
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['controller-revision-hash']"}
            - name: MCPBLAME_BUILD
              value: $(DEPLOYMENT_HASH)$(ROLLOUT_HASH)$(STATEFUL_SET_HASH)
          envFrom:
            - configMapRef: {name: mcpblame}
            - secretRef: {name: mcpblame, optional: true}
          ports:
            - {name: mcpblame, containerPort: 8808}
            - {name: mcpblame-admin, containerPort: 8809}
          lifecycle:
            preStop: # the clients must be sent elsewhere while the server still runs
              exec: {command: [/usr/local/bin/mcpblame, drain, "127.0.0.1:8809"]}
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
      volumes:
        - name: mcpblame-spool
          emptyDir: {sizeLimit: 1Gi} # above --max-log-bytes, or the pod would be evicted first
