"""Real servers on loopback. `benchmarks/kinds.py` runs more pairs, at full budgets."""

import contextlib
import http.server
import json
import os
import sys
import threading
from pathlib import Path

import psutil
import pytest
from conftest import WORKLOADS, cli, cli_json, judged
from workloads import services
from workloads.kinds import faults

import leakcheck


@pytest.mark.parametrize("server", ["gevent-preload", "uwsgi", "fastapi"])
def test_a_leak_under_each_kind_of_server(server):
    arguments = services.arguments(server, "leak")
    result = judged("soak", "--budget", "60s", "--rate", 500, *arguments)
    assert faults(services.PATHS["leak"], result) == []
    assert not any(
        " ".join(arguments[3:]) in " ".join(p.info["cmdline"] or ())
        for p in psutil.process_iter(["cmdline"])
    )


def service_profile(server, requests):
    port = services.free_port()
    command = json.dumps(services.command(server, port))
    Path("p.toml").write_text(
        f'[target]\nurl = "http://127.0.0.1:{port}"\ncommand = {command}\n{requests}'
    )
    return "p.toml"


def test_the_route_and_the_line_that_leak_are_named():
    mix = (
        '[[request]]\npath = "/healthy"\nweight = 3\n[[request]]\npath = "/buffer"\nmethod = "post"'
    )
    leak = judged("soak", service_profile("preload", mix), "--budget", "120s")["leak"]
    assert leak["bytes_per_job"] == pytest.approx(10_200 / 4, rel=0.25)
    assert leak["routes"]["POST /buffer"] == pytest.approx(10_200, rel=0.25)
    assert leak["routes"]["GET /healthy"] < 500
    assert leak["sites"][0]["file"] == str(WORKLOADS / "handlers.py")
    assert leak["sites"][0]["chain"] == ["handlers.kept", "list", "bytearray"]


@contextlib.contextmanager
def local_server(status=200, headers=()):
    """A server in this process, which leakcheck does not measure unless given its pid."""
    seen = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if len(seen) < 500:
                seen.append((self.command, self.path, self.headers.get("X-Key"), body))
            self.send_response(status)
            for header in (*headers, ("Content-Length", "0")):
                self.send_header(*header)
            self.end_headers()

        do_GET = do_PUT = answer

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()


def test_requests_are_sent_as_the_profile_says():
    with local_server() as (url, seen):
        Path("p.toml").write_text(f"""
            [target]
            url = "{url}"
            pid = {os.getpid()}
            collect = "/gc"
            [[request]]
            method = "PUT"
            path = "/items/{{n}}"
            headers = {{ X-Key = "${{API_KEY}}" }}
            body = '{{"shelf": {{random:3}}}}'
        """)
        environment = os.environ | {"API_KEY": "sesame", "http_proxy": "http://127.0.0.1:1"}
        cli("soak", "p.toml", "--budget", "6s", "--rate", 100, env=environment)
    puts = [request for request in seen if request[0] == "PUT"]
    assert len({path for _, path, _, _ in puts}) == len(puts) > 50
    assert {key for _, _, key, _ in puts} == {"sesame"}
    assert {json.loads(body)["shelf"] for *_, body in puts} == {0, 1, 2}
    assert ("GET", "/gc", None, b"") in seen


def test_a_port_that_belongs_to_another_process_gets_no_load():
    with local_server() as (url, seen):
        result = cli_json("run", "--url", url, "--", "sleep", "60")
    assert (result["exit_code"], seen) == (4, [])
    assert f"process {os.getpid()}" in result["error"]


def test_a_redirect_is_not_followed_and_does_not_pass():
    with local_server() as (other, reached), local_server(302, [("Location", other)]) as (url, _):
        result = cli_json(
            "soak", "--url", url, "--pid", os.getpid(), "--budget", "4s", "--rate", 50
        )
    assert (result["exit_code"], reached) == (4, [])
    assert "HTTP 302" in result["error"]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo bad config; exit 3", "code 3"),
        ("echo bad config; sleep 60", "not ready"),
        (
            f"echo bad config; exec {sys.executable} -m http.server -b 127.0.0.1 PORT 2>/dev/null",
            "failed",
        ),
    ],
)
def test_a_service_that_cannot_be_measured(script, message):
    port = services.free_port()
    url, script = f"http://127.0.0.1:{port}/none", script.replace("PORT", str(port))
    # The budget ends during the server's warm-up, whose few KiB are not what is tested here.
    diagnosis = leakcheck.soak(
        url=url, budget="7s", max_leak="1KiB/job", command=["sh", "-c", script]
    )
    assert diagnosis.exit_code == 4
    assert message in diagnosis.to_dict()["error"]
    assert "bad config" in repr(diagnosis)


def test_a_request_that_never_succeeds_is_not_passed_with_the_rest():
    mix = '[[request]]\npath = "/healthy"\nweight = 5000\n[[request]]\npath = "/no/such"'
    result = judged("soak", service_profile("sync", mix), "--budget", "8s")
    assert (result["exit_code"], "GET /no/such failed all" in result["error"]) == (4, True)
    assert [route["name"] for route in result["jobs"]["routes"]] == ["GET /healthy", "GET /no/such"]


def test_a_running_service_is_judged_from_outside_and_left_running():
    port = services.free_port()
    with services.running(services.command("sync", port), port) as server:
        diagnosis = leakcheck.soak(
            url=f"http://127.0.0.1:{port}/buffer", pid=server.pid, budget=12, rate=500
        )
        assert server.poll() is None
    result = diagnosis.to_dict()
    assert faults(services.PATHS["buffer"], result) == []
    assert "no_collection" in [warning["code"] for warning in result["warnings"]]
    assert {(row["role"], row["processes"]) for row in result["processes"]} == {
        ("main", 1),
        ("worker", 2),
    }


def test_secrets_reach_no_output_or_file_and_the_services_own_sitecustomize_runs():
    Path("sitecustomize.py").write_text("print('own sitecustomize')")
    Path("server.py").write_text("""
import http.server, os, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        print(self.path, dict(self.headers), sys.argv, os.environ["DB_PASSWORD"], file=sys.stderr)
        self.send_error(500)
        os._exit(1)
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
""")
    port = services.free_port()
    Path("p.toml").write_text(f"""
        [target]
        url = "http://me:sesame1@127.0.0.1:{port}/?token=sesame2"
        command = ["{sys.executable}", "-u", "server.py", "{port}", "--password", "sesame3"]
        [[request]]
        headers = {{ Cookie = "id=sesame4", X-Other = "${{OTHER}}" }}
    """)
    environment = os.environ | {"DB_PASSWORD": "sesame5", "OTHER": "sesame6", "PYTHONPATH": "."}
    done = cli("run", "p.toml", "--out", "run", "--json", "--keep-output", env=environment)
    everything = (done.stdout + done.stderr).encode() + b"".join(
        map(Path.read_bytes, Path("run").iterdir())
    )
    assert done.returncode == 4
    assert b"sesame" not in everything
    assert b"[hidden]" in everything
    assert Path("run/output.log").read_text().count("own sitecustomize") == 1
