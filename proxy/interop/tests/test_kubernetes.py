"""The manifests before a real API server."""

import pytest

from harness.cluster import cluster
from harness.pods import MANIFESTS, Pod, manifest, manifests, template_of

OPERATORS_KINDS = {"AnalysisTemplate", "Canary", "PodMonitor", "Rollout"}


def test_the_manifests_are_valid_and_their_pods_pass_the_restricted_level(tmp_path):
    kinds = ["Deployment", "StatefulSet", "Rollout", "CronJob"]
    workloads = [it for it in manifests() if it["kind"] in kinds]
    dry_run = ("--dry-run=server", "--validate=strict", "--warnings-as-errors")
    with cluster(tmp_path) as api:
        api.kubectl("create", "-f-", document=manifest("Namespace", "mcp"))
        api.kubectl("apply", "--server-side", "-k", MANIFESTS, *dry_run)
        items = [it for it in manifests() if it["kind"] not in OPERATORS_KINDS]
        listed = {"apiVersion": "v1", "kind": "List", "items": items}
        applied = api.kubectl("apply", "--server-side", "-f-", *dry_run, document=listed).stdout
        assert len(applied.splitlines()) == len(items)

        # The level is enforced on pods, and no controller is here to make them.
        for workload in workloads:
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": "mcp"}}
            pod["spec"] = template_of(manifest(workload["kind"], workload["metadata"]["name"]))[
                "spec"
            ]
            api.kubectl("create", "-f-", *dry_run, document=pod)

            containers = pod["spec"].get("initContainers", []) + pod["spec"]["containers"]
            ours = next(it for it in containers if "/mcpblame:" in it["image"])
            del ours["securityContext"]
            refused = api.kubectl("create", "-f-", *dry_run, document=pod, status=[1])
            assert "violates PodSecurity" in refused.stderr
    assert len(workloads) == 8


@pytest.mark.parametrize(
    ("kind", "name", "label"),
    [
        ("Deployment", "crm", "pod-template-hash"),
        ("StatefulSet", "crm", "controller-revision-hash"),
        ("Rollout", "billing", "rollouts-pod-template-hash"),
    ],
)
def test_each_kind_of_workload_gets_the_sidecar_and_a_build(tmp_path, kind, name, label):
    pod = Pod(manifest(kind, name), tmp_path, {}, {f"metadata.labels['{label}']": "85c9fd6b4"})
    variables = pod.environment("mcpblame")
    assert (variables["MCPBLAME_BUILD"], variables["AWS_REGION"]) == ("85c9fd6b4", "us-east-1")
    assert pod.container("server")["image"].startswith(f"registry.example.com/{name}-mcp")
