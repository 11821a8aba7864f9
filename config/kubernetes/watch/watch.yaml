# Follows the sidecars' bucket, posts to the webhook, and answers the canary controllers.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mcpblame-watch
spec:
  replicas: 1 # two would each post every message
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: mcpblame-watch}
  template:
    metadata:
      labels: {app.kubernetes.io/name: mcpblame-watch}
    spec:
      automountServiceAccountToken: false
      securityContext: {fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: mcpblame
          image: mcpblame
          args:
            - watch
            - $(MCPBLAME_SHIP)
            - --admin=0.0.0.0:8809
            - --allow-host=mcpblame-watch,mcpblame-watch.$(POD_NAMESPACE),mcpblame-watch.$(POD_NAMESPACE).svc
            - --format=json
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: "metadata.namespace"}
            - name: MCPBLAME_ADMIN_TOKEN # the page quotes errors, and names tenants
              valueFrom:
                secretKeyRef: {name: mcpblame-watch, key: MCPBLAME_ADMIN_TOKEN}
          envFrom:
            - configMapRef: {name: mcpblame}
            - secretRef: {name: mcpblame, optional: true}
            - secretRef: {name: mcpblame-watch}
          ports:
            - {name: mcpblame-admin, containerPort: 8809}
          startupProbe:
            httpGet: {path: /readyz, port: 8809}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: 8809}
          livenessProbe:
            httpGet: {path: /healthz, port: 8809}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 200m, memory: 256Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: state, mountPath: /var/lib/mcpblame}
      volumes:
        - name: state # what has been told, so that a new pod repeats nothing
          persistentVolumeClaim: {claimName: mcpblame-watch}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: mcpblame-watch
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: mcpblame-watch
spec:
  selector: {app.kubernetes.io/name: mcpblame-watch}
  ports:
    - {name: http, port: 8809, targetPort: mcpblame-admin}
