# All three placements on sample workloads, a scheduled check, `watch` and `compact`. In a kustomization
# of your own, keep the generator, the image and the components that you need.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: mcp

resources:
  - samples.yaml
  - check
  - watch
  - compact
  # - network-policy.yaml # read it first: it closes the ports that it does not name
  # These need their operators' resource definitions.
  # - pod-monitor.yaml
  # - argo-rollouts.yaml
  # - flagger.yaml

# Each applies to the Deployments, StatefulSets and Rollouts whose `mcpblame` label is its name.
components:
  - beside-agent
  - beside-server
  - around-stdio

images:
  - name: mcpblame
    newName: registry.example.com/mcpblame
    newTag: 0.1.0

# The sidecars' environment. Credentials go into a Secret of the same name, which is optional:
# AWS_ACCESS_KEY_ID and the like, and MCPBLAME_HASH_KEY, so that a tenant has one hash in all pods.
# `watch` needs a Secret named mcpblame-watch, with MCPBLAME_ADMIN_TOKEN and any MCPBLAME_WEBHOOK.
configMapGenerator:
  - name: mcpblame
    literals:
      - MCPBLAME_SHIP=s3://my-bucket/mcp
      - AWS_REGION=us-east-1
      # - OTEL_EXPORTER_OTLP_ENDPOINT=http://otel-collector.observability:4318
