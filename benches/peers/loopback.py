"""A Ray cluster of several nodes on this machine, which contacts no other."""

import contextlib
import ctypes
import fcntl
import logging
import os
import secrets
import socket
import struct
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

NEW_NETWORK = 0x40000000
NEW_USER = 0x10000000
SET_INTERFACE_FLAGS = 0x8914
UP = 1


def isolate() -> bool:
    """Moves this process to a network that has only loopback, if the system allows it. Call it before any thread."""
    if sys.platform != "linux":
        return False
    unshare = ctypes.CDLL(None).unshare
    user = os.getuid()
    group = os.getgid()
    if unshare(NEW_NETWORK) != 0:
        if unshare(NEW_USER | NEW_NETWORK) != 0:
            return False
        for name, text in [("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")]:
            Path("/proc/self", name).write_text(text)
    with socket.socket() as own:
        fcntl.ioctl(own, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    return True


def configure() -> None:
    """Ray reads these when it is imported. The first makes every address of its own 127.0.0.1."""
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0", no_proxy="127.0.0.1")
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex())


@contextlib.contextmanager
def ray_cluster(nodes: int, store_bytes: int) -> Iterator[Any]:
    """Each node has one CPU. The caller is connected to the first."""
    configure()
    import ray
    from ray._private.accelerators import get_all_accelerator_resource_names
    from ray.cluster_utils import Cluster

    assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported before it was configured"
    # A number that is given is not detected.
    accelerators = dict.fromkeys(set(get_all_accelerator_resource_names()) - {"GPU"}, 0)
    own: dict[str, Any] = {
        "node_ip_address": "127.0.0.1",
        "num_cpus": 1,
        "num_gpus": 0,
        "object_store_memory": store_bytes,
    }
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        mock.patch.dict(os.environ, RAY_TMPDIR=folder),
    ):
        cluster = Cluster()
        try:
            # Even without a dashboard and usage reports, this process would ask the clouds' metadata addresses.
            with mock.patch("ray._private.node.Node.start_api_server"):
                cluster.add_node(include_dashboard=False, resources=dict(accelerators), **own)
            for _ in range(nodes - 1):
                cluster.add_node(resources=dict(accelerators), **own)
            ray.init(address=cluster.address, _node_ip_address="127.0.0.1", logging_level=logging.ERROR)
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()
