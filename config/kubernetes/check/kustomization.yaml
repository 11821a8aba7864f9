apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - cronjob.yaml
configMapGenerator:
  - name: mcpblame-baselines
    # Make yours with: mcpblame check crm.json --update --url URL
    files: [crm.json]
