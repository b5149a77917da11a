"""Private certificate authorities, tenants and partial replies, on loopback."""

import contextlib
import http.server
import json
import os
import ssl
import subprocess
import threading
import time

import pytest
from conftest import needs

import leakcheck
from leakcheck.model.errors import WorkloadError
from leakcheck.sampling.certificates import BUNDLES

NOW = int(time.time())
VALUES = [[NOW - 60 * n, str(2**28)] for n in range(10_000, 0, -50)]
REPLY = {"data": {"resultType": "matrix", "result": [{"metric": {}, "values": VALUES}]}}
QUERY = {"query": "memory_bytes", "step": "1h"}


@contextlib.contextmanager
def over_tls(reply):
    needs("openssl")
    make = "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out ca.pem -subj /CN=test"
    subprocess.run([*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True)
    context, tenants = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    context.load_cert_chain("ca.pem", "key.pem")

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            tenants.append(self.headers["X-Scope-OrgID"])
            self.send_response(200)
            self.send_header("Content-Length", len(body := json.dumps(reply).encode()))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = answer

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}", tenants
        finally:
            server.shutdown()


@pytest.fixture(autouse=True)
def no_bundle(monkeypatch):
    for name in BUNDLES:
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("variable", BUNDLES)
def test_prometheus_behind_a_private_authority_with_a_tenant(variable, monkeypatch):
    with over_tls(REPLY) as (url, tenants):
        with pytest.raises(WorkloadError, match="SSL_CERT_FILE"):
            leakcheck.analyze(prometheus=url, **QUERY)
        monkeypatch.setenv(variable, "ca.pem")
        assert leakcheck.analyze(prometheus=url, tenant="shop", **QUERY).verdict == "stable"
    assert set(tenants) == {"shop"}


def test_a_partial_reply_is_not_judged(monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
    with (
        over_tls(REPLY | {"isPartial": True}) as (url, _),
        pytest.raises(WorkloadError, match="partial"),
    ):
        leakcheck.analyze(prometheus=url, **QUERY)


def test_a_service_behind_a_private_authority(monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
    with over_tls({}) as (url, _):
        jobs = leakcheck.soak(url=url, pid=os.getpid(), budget="4s", concurrency=1, rate=20).jobs
    assert set(jobs["outcome"]) == {"success"}
