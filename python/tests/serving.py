"""Starts `aggrow serve` for a test."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pymongo
import pytest
from pymongo.errors import OperationFailure

AGGROW = os.environ.get("AGGROW_BINARY") or Path(sys.executable).with_name("aggrow")
PASSWORD = "open sesame"


@contextlib.contextmanager
def serve(dump, *flags):
    """Gives the process, with its connection string. It must stop cleanly, and have logged no password."""
    command = [AGGROW, "serve", "--db", dump, "--port", "0", *flags]
    environment = {"AGGROW_PASSWORD": PASSWORD}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            server.uri = server.stdout.readline().strip()
            yield server
        finally:
            server.send_signal(signal.SIGTERM)
        assert "sesame" not in server.stderr.read()
    assert server.returncode == 0


def connect(server, **options):
    return pymongo.MongoClient(server.uri, **options)


def refusal(work):
    with pytest.raises(OperationFailure) as caught:
        work()
    return caught.value.code
