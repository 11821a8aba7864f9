"""Starts the binary as a kubelet would start the containers in config/kubernetes."""

import copy
import functools
import re
import shutil
import tempfile
from pathlib import Path

import yaml

from harness.loopback import get, loopback_address
from harness.processes import REPO, Background, run, wait_for
from harness.proxy import binary

MANIFESTS = REPO / "config/kubernetes"


@functools.cache
def manifests() -> list[dict]:
    """With the optional ones, and with the sample server also as a StatefulSet."""
    with tempfile.TemporaryDirectory() as folder:
        copied = Path(shutil.copytree(MANIFESTS, f"{folder}/kubernetes"))
        samples = yaml.safe_load_all((copied / "samples.yaml").read_text())
        stateful = next(it for it in samples if it["kind"] == "Deployment")
        (copied / "stateful.yaml").write_text(yaml.dump(stateful | {"kind": "StatefulSet"}))
        text = re.sub(r"# (- \S+\.yaml)", r"\1", (copied / "kustomization.yaml").read_text())
        (copied / "kustomization.yaml").write_text(
            text.replace("resources:\n", "resources:\n  - stateful.yaml\n")
        )
        return list(yaml.safe_load_all(run("kubectl", "kustomize", copied).stdout))


def manifest(kind: str, name: str) -> dict:
    (found,) = (it for it in manifests() if (it["kind"], it["metadata"]["name"]) == (kind, name))
    return copy.deepcopy(found)


def template_of(workload: dict) -> dict:
    return workload["spec"].get("jobTemplate", workload)["spec"]["template"]


def expand(text: str, variables: dict[str, str]) -> str:
    return re.sub(r"\$\((\w+)\)", lambda it: variables[it[1]], text)


class Pod:
    """Its address stands for 0.0.0.0 and 127.0.0.1, and a folder for each volume."""

    def __init__(self, workload: dict, folder: Path, secret: dict, fields: dict | None = None):
        template = template_of(workload)
        self.spec, self.address, self.folder = template["spec"], loopback_address(), folder
        self.secret = secret
        self._fields = {
            f"metadata.{kind}['{key}']": value
            for kind in ["labels", "annotations"]
            for key, value in template.get("metadata", {}).get(kind, {}).items()
        }
        self._fields |= {"metadata.name": folder.name, "metadata.namespace": "mcp"}
        self._fields |= {"spec.nodeName": "node-1"} | (fields or {})
        for volume in self.spec["volumes"]:
            (folder / volume["name"]).mkdir(parents=True, exist_ok=True)
            if "configMap" in volume:
                for name, text in manifest("ConfigMap", volume["configMap"]["name"])[
                    "data"
                ].items():
                    (folder / volume["name"] / name).write_text(text)
            for item in volume.get("downwardAPI", {}).get("items", []):
                text = self._locally({}, self._field(item))
                (folder / volume["name"] / item["path"]).write_text(text)

    def _field(self, source: dict) -> str:
        """A label or an annotation that the pod lacks is empty."""
        path = source["fieldRef"]["fieldPath"]
        return self._fields.get(path, "") if path.endswith("]") else self._fields[path]

    def container(self, name: str) -> dict:
        containers = self.spec.get("initContainers", []) + self.spec["containers"]
        (found,) = (it for it in containers if it["name"] == name)
        return found

    def _locally(self, container: dict, text: str) -> str:
        for mount in container.get("volumeMounts", []):
            text = re.sub(rf"(?<!\w){mount['mountPath']}\b", f"{self.folder}/{mount['name']}", text)
        return re.sub(r"(0\.0\.0\.0|127\.0\.0\.1)(?=:880[789])", self.address, text)

    def environment(self, name: str) -> dict[str, str]:
        container = self.container(name)
        variables = dict(re.findall(r"^ENV (\w+)=(.*)", (REPO / "Dockerfile").read_text(), re.M))
        for source in container.get("envFrom", []):
            named = source.get("configMapRef")
            variables |= manifest("ConfigMap", named["name"])["data"] if named else self.secret
        for variable in container.get("env", []):
            source = variable.get("valueFrom")
            if source and "secretKeyRef" in source:
                value = self.secret[source["secretKeyRef"]["key"]]
            else:
                value = self._field(source) if source else expand(variable["value"], variables)
            variables[variable["name"]] = value
        return {key: self._locally(container, value) for key, value in variables.items()}

    def command(self, name: str) -> list[str]:
        container, variables = self.container(name), self.environment(name)
        words = (expand(word, variables) for word in container["args"])
        return [binary(), *(self._locally(container, word) for word in words)]

    def run_pre_stop_hook(self) -> None:
        sidecar = self.container("mcpblame")
        program, *words = sidecar["lifecycle"]["preStop"]["exec"]["command"]
        assert f'ENTRYPOINT ["{program}"]' in (REPO / "Dockerfile").read_text()
        run(binary(), *(self._locally(sidecar, word) for word in words))

    def passes(self, probe: str) -> bool:
        request = self.container("mcpblame")[probe]["httpGet"]
        return get(f"http://{self.address}:{request['port']}{request['path']}") is not None

    def start_sidecar(self) -> Background:
        sidecar = Background(*self.command("mcpblame"), env=self.environment("mcpblame"))
        wait_for(lambda: sidecar.process.poll() is not None or self.passes("startupProbe"), "a pod")
        assert sidecar.process.poll() is None, sidecar.output()
        return sidecar

    def metrics(self) -> str:
        return get(f"http://{self.address}:8809/metrics").decode()
