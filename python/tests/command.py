"""Runs the `aggrow` command for a test."""

import os
import subprocess

import bson
from serving import AGGROW

# The wheel's command starts Python, which takes longer than most of these runs.
COMMAND = os.environ.get("AGGROW_COMMAND") or AGGROW


def call(*arguments, **options):
    options["env"] = os.environ | options.get("env", {})
    return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, timeout=120, **options)


def output(*arguments, **options):
    done = call(*arguments, **options)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def raw(pipeline, *arguments, **options):
    return output("run", pipeline, *arguments, "--format", "bson", **options)


def documents(pipeline, *arguments, **options):
    return bson.decode_all(raw(pipeline, *arguments, **options))


def failure(*arguments, **options):
    """The message of a command that fails."""
    done = call(*arguments, **options)
    assert done.returncode in (1, 2), done.stderr.decode()
    return done.stderr.decode()


def uri(database):
    host, port = database.client.address
    return f"mongodb://{host}:{port}/{database.name}"
