"""What `veinray doctor` finds out about this machine and a cluster."""

import os
import platform
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata

from veinray.cluster.connection import connect
from veinray.errors import ClusterError, WeightsError
from veinray.io import files
from veinray.templates.weights import load_weights, locate_weights

_PACKAGES = ("veinray", "ray", "torch", "faiss-gpu", "faiss-cpu", "numba", "numpy", "pyarrow", "deltalake")


@dataclass(frozen=True)
class Finding:
    subject: str
    detail: str
    fix: str | None = None  # None if all is well


def diagnose(address: str | None, paths: Sequence[files.PathLike], weights: files.PathLike | None) -> Iterator[Finding]:
    urls = [files.absolute(path) for path in paths]
    yield Finding("versions", _versions())
    yield _weights(weights)
    yield from _machine(urls)
    if address:
        yield from _cluster(address, urls)


def _versions() -> str:
    found = [f"Python {platform.python_version()}"]
    for package in _PACKAGES:
        found += [f"{package} {installed.version}" for installed in metadata.distributions(name=package)][:1]
    return ", ".join(found)


def _weights(path: files.PathLike | None) -> Finding:
    try:
        located = locate_weights(path, download=False)
        return Finding("weights", f"{located} ({load_weights(4, located).digest[:12]})")
    except WeightsError as error:
        if not (path or os.environ.get("VEINRAY_WEIGHTS")):
            return Finding("weights", "no VGG-16 is here; only the paper profile and galleries of extractor 1 need it")
        fix = "run `veinray export-weights FILE` where huggingface.co can be reached, and pass that file"
        return Finding("weights", str(error), fix)


def _machine(urls: Sequence[str], gpus_claimed: float = 0) -> list[Finding]:
    import faiss

    seen = {"torch": len(torch_gpus := _try_gpus()), "FAISS": faiss.get_num_gpus()}
    expected = max(gpus_claimed, *seen.values(), files.exists("/dev/nvidia0"))
    fix = "install NVIDIA's driver 580 or later, or a build of torch that suits this one; or pass --device cpu"
    findings = [
        Finding(f"GPUs in {name}", str(count), fix if expected and not count else None) for name, count in seen.items()
    ]
    findings += [Finding(device, f"torch cannot use it: {fault}", fix) for device, fault in torch_gpus.items() if fault]
    missing = files.unseen(urls)
    findings += [Finding("storage", url) for url in urls if url not in missing]
    fix = "mount the shared storage at this path on every node, or give each node the S3 credentials"
    return findings + [Finding("storage", f"{url}: {cause}", fix) for url, cause in missing.items()]


def _try_gpus() -> dict[str, str | None]:
    """What goes wrong, if anything, on each GPU. torch counts even those for which the driver is too old."""
    import torch

    faults: dict[str, str | None] = {}
    for device in (f"cuda:{number}" for number in range(torch.cuda.device_count())):
        try:
            square = torch.ones(2, 2, device=device)
            faults[device] = None if (square @ square).sum().item() == 8 else "a product came out wrong"
        except (RuntimeError, AssertionError) as error:  # a build without CUDA raises the second
            faults[device] = str(error).strip().splitlines()[0]
    return faults


def _node(urls: Sequence[str], versions: str) -> list[Finding]:
    """Run on a node."""
    import ray

    here = next(node for node in ray.nodes() if node["NodeID"] == ray.get_runtime_context().get_node_id())["Resources"]
    size = Finding(
        "resources",
        f"{here.get('CPU', 0):g} CPUs, {here.get('GPU', 0):g} GPUs, {here.get('memory', 0) / 2**30:.0f} GiB",
    )
    same = (
        Finding("versions", "the same")
        if _versions() == versions
        else Finding("versions", _versions(), "install the same on every node")
    )
    return [size, same, *_machine(urls, here.get("GPU", 0))]


def _cluster(address: str, urls: Sequence[str]) -> Iterator[Finding]:
    try:
        connect(address)
        from veinray.cluster.nodes import on_each_node

        answers = on_each_node(_node, urls, _versions())
    except ClusterError as error:
        yield Finding(
            "cluster", str(error), "check the address and RAY_AUTH_TOKEN, and that veinray is installed on every node"
        )
        return
    yield Finding("cluster", f"{len(answers)} working nodes", None if answers else "add a node with CPUs")
    for name, findings in answers.items():
        yield from (Finding(f"{name}: {finding.subject}", finding.detail, finding.fix) for finding in findings)
