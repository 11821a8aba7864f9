"""The manifests before a real API server."""

from harness.cluster import cluster
from harness.pods import MANIFESTS, manifest, manifests, template_of


def test_the_manifests_are_valid_and_their_pods_pass_the_restricted_level(tmp_path):
    workloads = [it for it in manifests() if it["kind"] in ["Deployment", "CronJob"]]
    dry_run = ("--dry-run=server", "--validate=strict", "--warnings-as-errors")
    with cluster(tmp_path) as api:
        api.kubectl("create", "-f-", document=manifest("Namespace", "mcp"))
        applied = api.kubectl("apply", "--server-side", "-k", MANIFESTS, *dry_run).stdout
        assert len(applied.splitlines()) == len(manifests())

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
    assert len(workloads) == 4
