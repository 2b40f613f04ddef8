"""A real S3 server, a real mongod and a real Ray cluster, all on loopback."""

import contextlib
import http.client
import http.server
import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import uuid

import loopback
import pymongo
import pytest

WEED = os.environ.get("AGGROW_WEED") or shutil.which("weed")
MONGOD = os.environ.get("AGGROW_MONGOD")
KEY = "tests"
SECRET = "not-a-secret"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def pytest_addoption(parser):
    parser.addoption("--forbid-skips", action="store_true", help="fail if a test is skipped, as for a missing tool")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--forbid-skips") and reporter.stats.get("skipped"):
        reporter.write_line("\nFAILED: tests were skipped, which --forbid-skips does not allow", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_configure(config):
    """The cluster's workers inherit these variables, so they are set before anything starts."""
    loopback.isolate()
    loopback.configure()
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(AWS_ACCESS_KEY_ID=KEY, AWS_SECRET_ACCESS_KEY=SECRET, AWS_EC2_METADATA_DISABLED="true")
    # No profile of the developer's counts. Should the instance be asked after all, it is a port that refuses.
    config.home = tempfile.TemporaryDirectory()
    config.instance_socket = socket.socket()
    config.instance_socket.bind(("127.0.0.1", 0))
    instance = f"http://127.0.0.1:{config.instance_socket.getsockname()[1]}"
    os.environ.update(HOME=config.home.name, AWS_EC2_METADATA_SERVICE_ENDPOINT=instance, AWS_METADATA_ENDPOINT=instance)
    config.s3_socket = socket.socket()
    config.s3_socket.bind(("127.0.0.1", 0))
    config.s3_port = config.s3_socket.getsockname()[1]
    os.environ.update(AWS_REGION="us-east-1", AWS_ENDPOINT_URL=f"http://127.0.0.1:{config.s3_port}")


@contextlib.contextmanager
def started_mongod(folder, *flags):
    if not MONGOD:
        pytest.skip("there is no mongod")
    (port,) = free_ports(1)
    command = [MONGOD, "--dbpath", folder, "--bind_ip", "127.0.0.1", "--port", str(port), "--nounixsocket", *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            with pymongo.MongoClient("127.0.0.1", port, serverSelectionTimeoutMS=120_000) as client:
                client.admin.command("ping")
                yield client
        finally:
            server.kill()


@pytest.fixture(scope="session")
def mongod(tmp_path_factory):
    """A client of it."""
    with started_mongod(tmp_path_factory.mktemp("mongod"), "--setParameter", "enableTestCommands=1") as client:
        yield client


@pytest.fixture
def guarded_mongod(tmp_path):
    """One that wants a login, and has no user yet."""
    with started_mongod(tmp_path, "--auth") as client:
        yield client


@pytest.fixture
def live(mongod):
    """An empty database."""
    return mongod[f"t{uuid.uuid4().hex}"]


@pytest.fixture(scope="session")
def s3(pytestconfig, tmp_path_factory):
    """SeaweedFS, as a file system of pyarrow's."""
    if not WEED:
        pytest.skip("there is no weed, the server of SeaweedFS")
    from pyarrow.fs import S3FileSystem

    folder = tmp_path_factory.mktemp("seaweed")
    identity = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
    flags = dict(zip([*names, "s3.port.grpc"], free_ports(7), strict=True))
    flags |= {"ip": "127.0.0.1", "dir": folder, "master.telemetry": "false", "master.volumeSizeLimitMB": 200}
    flags |= {"volume.max": 64, "volume.minFreeSpace": 0}
    flags |= {"s3": "true", "s3.port": pytestconfig.s3_port, "s3.port.iceberg": 0, "s3.config": folder / "s3.json"}
    pytestconfig.s3_socket.close()
    with open(folder / "log", "wb") as log:
        arguments = [f"-{name}={value}" for name, value in flags.items()]
        server = subprocess.Popen([WEED, "server", *arguments], cwd=folder, stdout=log, stderr=log)
    try:
        while server.poll() is None:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", pytestconfig.s3_port)):
                break
            time.sleep(0.1)
        assert server.poll() is None, (folder / "log").read_text()
        endpoint = os.environ["AWS_ENDPOINT_URL"]
        files = S3FileSystem(access_key=KEY, secret_key=SECRET, endpoint_override=endpoint, allow_bucket_creation=True)
        files.create_dir("bucket")
        yield files
    finally:
        server.kill()
        server.wait()


class Prefix:
    def __init__(self, files):
        self.files = files
        self.path = f"bucket/{uuid.uuid4().hex}"
        self.url = f"s3://{self.path}"

    def put(self, name, content):
        with self.files.open_output_stream(f"{self.path}/{name}", compression=None) as out:
            out.write(content)
        return f"{self.url}/{name}"

    def get(self, name):
        return self.files.open_input_file(f"{self.path}/{name}").read()

    def names(self):
        from pyarrow.fs import FileSelector

        found = self.files.get_file_info(FileSelector(self.path, allow_not_found=True, recursive=True))
        return sorted(own.path.removeprefix(f"{self.path}/") for own in found if own.is_file)


@pytest.fixture
def prefix(s3):
    """An empty folder in S3."""
    return Prefix(s3)


class Relay(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy = self.server
        proxy.requests.append(f"{self.command} {self.path}")
        if status := proxy.before(self):
            headers = [("Content-Length", "0")]
            content = b""
        else:
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", proxy.target)) as server:
                server.request(self.command, self.path, body, dict(self.headers))
                answer = server.getresponse()
                status = answer.status
                headers = answer.getheaders()
                content = answer.read()
        proxy.sizes.append(len(content))
        self.send_response_only(status)
        for name, value in headers:
            is_chunked = name == "Transfer-Encoding"
            self.send_header(*(("Content-Length", len(content)) if is_chunked else (name, value)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


@pytest.fixture
def proxy(s3, pytestconfig, monkeypatch):
    """Stands between this process and S3. It notes `requests` and `sizes`; `before` may answer one with a status."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Relay, bind_and_activate=False) as server:
        server.request_queue_size = 64
        server.handle_error = lambda *_: None
        server.target = pytestconfig.s3_port
        server.requests = []
        server.sizes = []
        server.before = lambda _: None
        server.server_bind()
        server.server_activate()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()
