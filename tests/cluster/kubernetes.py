"""Kubernetes' real API server, with RBAC, on loopback. In place of a node, each pod runs as a process."""

import json
import secrets
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack, suppress
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from cluster.programs import installed
from deployment import LOOPBACK, SPARK_HOME, environment, free_port, listens, running, wait_until

ACCOUNT = "spark"  # the only service account that may make pods
_CORE = "/api/v1/namespaces/default"
_RBAC = "/apis/rbac.authorization.k8s.io/v1/namespaces/default"


class Kubernetes:
    def __init__(self, folder, stack):
        self.folder, self._token = folder, secrets.token_hex()
        programs, port = installed("kubernetes-server", "etcd"), free_port()
        self.url, self._certificate = f"https://{LOOPBACK}:{port}", folder / "apiserver.crt"
        store, peers = (f"http://{LOOPBACK}:{free_port()}" for _ in range(2))
        etcd = {
            "data-dir": folder / "etcd",
            "listen-client-urls": store,
            "advertise-client-urls": store,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
        }
        key = folder / "accounts.key"
        subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True, capture_output=True)
        (folder / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        server = {
            "etcd-servers": store,
            "bind-address": LOOPBACK,
            "advertise-address": LOOPBACK,
            "secure-port": port,
            "cert-dir": folder,
            "token-auth-file": folder / "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": self.url,
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "service-cluster-ip-range": "127.1.0.0/24",
            "endpoint-reconciler-type": "none",
            "feature-gates": "WatchList=false",  # Spark's client does not follow such a watch
        }
        for name, flags in ("etcd", etcd), ("kube-apiserver", server):
            command = [programs / name, *(f"--{flag}={value}" for flag, value in flags.items())]
            process = stack.enter_context(running(command, folder / f"{name}.log", {}))
        wait_until(lambda: listens(port), process)
        trusting = ssl.create_default_context(cafile=self._certificate)
        self._opener = build_opener(ProxyHandler({}), HTTPSHandler(context=trusting))
        wait_until(lambda: self._find("/api/v1/namespaces/default"), process)
        self._make_accounts()

    def _call(self, path, body=None, method=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": kind}
        request = Request(self.url + path, body and json.dumps(body).encode(), headers, method=method)
        with self._opener.open(request, timeout=30) as response:
            return json.load(response)

    def _find(self, path):
        with suppress(OSError):
            return self._call(path)
        return None

    def _make_accounts(self):
        for name in "default", ACCOUNT:
            self._call(f"{_CORE}/serviceaccounts", {"metadata": {"name": name}})
        named = {"metadata": {"name": ACCOUNT}}
        resources = ["pods", "services", "configmaps", "persistentvolumeclaims"]
        self._call(
            f"{_RBAC}/roles", named | {"rules": [{"apiGroups": [""], "resources": resources, "verbs": ["*"]}]}
        )
        subject = {"kind": "ServiceAccount", "name": ACCOUNT, "namespace": "default"}
        binding = {"roleRef": {"kind": "Role", "name": ACCOUNT}, "subjects": [subject]}
        self._call(f"{_RBAC}/rolebindings", named | binding)

    def _environment(self, folder, token):
        cluster = {"server": self.url, "certificate-authority": str(self._certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (folder / "kubeconfig").write_text(json.dumps(config))
        inherited = {name: environment()[name] for name in ("PATH", "JAVA_HOME") if name in environment()}
        own = {"KUBECONFIG": folder / "kubeconfig", "SPARK_HOME": SPARK_HOME, "SPARK_LOCAL_IP": LOOPBACK}
        return inherited | own | {"KUBERNETES_AUTH_TRYSERVICEACCOUNT": "false"}

    def run(self, submit, **variables):
        """Run spark-submit's command, and the pods that it leads to. Returns each pod as last seen."""
        env, pods, processes = self._environment(self.folder, self._token) | variables, {}, {}
        with ExitStack() as stack:
            submitter = stack.enter_context(running(submit, self.folder / "submit.log", env))
            deadline = time.monotonic() + 300
            while True:
                has_ended = submitter.poll() is not None
                for pod in self._call(f"{_CORE}/pods")["items"]:
                    pods[name := pod["metadata"]["name"]] = pod
                    if name not in processes and (launch := self._launch(pod)):
                        processes[name] = stack.enter_context(running(*launch))
                        self._report(pod, "Running", {"running": {}})
                    elif pod["status"]["phase"] == "Running" and (code := processes[name].poll()) is not None:
                        self._report(
                            pod, "Failed" if code else "Succeeded", {"terminated": {"exitCode": code}}
                        )
                if has_ended:
                    return list(pods.values())
                assert time.monotonic() < deadline, f"The job is stuck. Its logs are in {self.folder}"
                time.sleep(0.3)

    def log_of(self, pod):
        return self.folder / pod["metadata"]["name"] / "log"

    def _report(self, pod, phase, state):
        (container,) = pod["spec"]["containers"]
        own = {"name": container["name"], "image": container["image"], "ready": True, "state": state}
        ready = [{"type": "Ready", "status": "True"}]
        status = {"phase": phase, "podIP": LOOPBACK, "conditions": ready, "containerStatuses": [own]}
        with suppress(OSError):  # the driver may have deleted it
            self._call(f"{_CORE}/pods/{pod['metadata']['name']}/status", {"status": status}, "PATCH")

    def _launch(self, pod):
        """The pod's command, log and environment. None until its config maps exist."""
        spec, root = pod["spec"], self.log_of(pod).parent
        (container,), volumes = spec["containers"], {volume["name"]: volume for volume in spec["volumes"]}
        for mount in container["volumeMounts"]:
            (place := root / mount["mountPath"].lstrip("/")).mkdir(parents=True, exist_ok=True)
            if source := volumes[mount["name"]].get("configMap"):
                if not (found := self._find(f"{_CORE}/configmaps/{source['name']}")):
                    return None
                for name, text in found.get("data", {}).items():
                    (place / name).write_text(text)

        def mounted(word):
            is_within = any(word.startswith(mount["mountPath"]) for mount in container["volumeMounts"])
            return f"{root}{word}" if is_within else word

        token = self._call(f"{_CORE}/serviceaccounts/{spec['serviceAccountName']}/token", {"spec": {}})
        env = self._environment(root, token["status"]["token"])
        fields = {"status.podIP": LOOPBACK, "metadata.name": pod["metadata"]["name"]}
        for each in container["env"]:
            field = each.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath")
            env[each["name"]] = fields[field] if field else mounted(each.get("value", ""))
        if not (services := self._call(f"{_CORE}/services?labelSelector=spark-app-selector")["items"]):
            return None
        names = [f"{service['metadata']['name']}.default.svc" for service in services]
        (root / "hosts").write_text(f"{LOOPBACK} localhost {socket.gethostname()} {' '.join(names)}\n")
        env["JAVA_TOOL_OPTIONS"] = f"-Djdk.net.hosts.file={root / 'hosts'}"
        return _entry_point(list(map(mounted, container["args"])), env), self.log_of(pod), env


def _entry_point(arguments, env):
    """What Spark's image runs."""
    if arguments[0] == "driver":
        address = f"spark.driver.bindAddress={env['SPARK_DRIVER_BIND_ADDRESS']}"
        return [SPARK_HOME / "bin/spark-submit", "--conf", address, "--deploy-mode", "client", *arguments[1:]]
    flags = {
        "driver-url": "DRIVER_URL",
        "executor-id": "EXECUTOR_ID",
        "cores": "EXECUTOR_CORES",
        "app-id": "APPLICATION_ID",
        "hostname": "EXECUTOR_POD_IP",
        "resourceProfileId": "RESOURCE_PROFILE_ID",
        "podName": "EXECUTOR_POD_NAME",
    }
    return [
        f"{env['JAVA_HOME']}/bin/java" if "JAVA_HOME" in env else "java",
        *(value for name, value in env.items() if name.startswith("SPARK_JAVA_OPT_")),
        f"-Xmx{env['SPARK_EXECUTOR_MEMORY']}",
        *("-cp", SPARK_HOME / "jars/*", "org.apache.spark.scheduler.cluster.k8s.KubernetesExecutorBackend"),
        *(word for flag, name in flags.items() for word in (f"--{flag}", env[f"SPARK_{name}"])),
    ]
