# For Flagger. The Deployment must select its pods by the label `app`, which Flagger changes to
# NAME-primary on the stable ones. Each hook succeeds only for its own verdict, and
# needs no token, because it tells nothing else.
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: crm
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: crm}
  service: {port: 80, targetPort: 8808}
  analysis:
    interval: 30s
    threshold: 5
    stepWeight: 10
    maxWeight: 20
    webhooks:
      - name: mcpblame-worse
        type: rollback
        url: http://mcpblame-watch.mcp:8809/gate/flagger/rollback
        timeout: 20s
        metadata: {server: crm, candidate: app=crm}
      - name: mcpblame-no-worse
        type: confirm-promotion
        url: http://mcpblame-watch.mcp:8809/gate/flagger/promote
        timeout: 20s
        metadata: {server: crm, candidate: app=crm}
