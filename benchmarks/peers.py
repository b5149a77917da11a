"""The HTTP driver beside Locust and wrk, and `watch` beside psrecord. Run it on an idle machine.

Needs nginx and wrk on PATH, and the `bench` extra. Each tool runs for a short and a long time,
and the difference is taken, so that start-up counts for none of them; it is shown apart.
"""

import csv
import json
import os
import re
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

BIN = Path(sys.executable).parent
SHORT, LONG = 6, 21
NGINX = """daemon off; pid nginx.pid; error_log stderr; events {}
http { access_log off; keepalive_requests 100000000;
       server { listen 127.0.0.1:PORT; location / { return 200 "ok"; } } }"""
LOCUSTFILE = """from locust import FastHttpUser, task
class User(FastHttpUser):
    @task
    def get(self):
        self.client.get("/")"""
TREE = """import os, time
for _ in range(19):
    if not os.fork():
        break
block = bytearray(30 * 2**20)
time.sleep(600)"""


def cpu_and_output(folder, *command):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.stdout


@contextmanager
def running(*command):
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            time.sleep(2)
            yield process.pid
        finally:
            os.killpg(process.pid, signal.SIGTERM)


def drivers(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}/"
    (folder / "nginx.conf").write_text(NGINX.replace("PORT", str(port)))
    (folder / "locustfile.py").write_text(LOCUSTFILE)

    def leakcheck(seconds):
        options = ["--url", url, "--pid", nginx, "--concurrency", 32, "--budget", seconds, "--json"]
        cpu, output = cpu_and_output(folder, BIN / "leakcheck", "soak", *options)
        return cpu, json.loads(output)["jobs"]["total"]

    def locust(seconds):
        options = ["--headless", "-u", 32, "-r", 32, "-t", seconds, "-H", url[:-1], "--csv", "out"]
        cpu, _ = cpu_and_output(folder, BIN / "locust", *options, "--only-summary")
        rows = list(csv.DictReader((folder / "out_stats.csv").read_text().splitlines()))
        return cpu, int(rows[-1]["Request Count"])

    def wrk(seconds):
        cpu, output = cpu_and_output(folder, "wrk", "-t1", "-c32", f"-d{seconds}", url)
        return cpu, int(re.search(r"(\d+) requests in", output)[1])

    rates = {}
    with running("nginx", "-p", folder, "-c", "nginx.conf") as nginx:
        for tool in (locust, leakcheck, wrk):
            (cpu_1, count_1), (cpu_2, count_2) = tool(SHORT), tool(LONG)
            rates[tool] = (count_2 - count_1) / (cpu_2 - cpu_1)
            print(
                f"{tool.__name__:10}{rates[tool]:9,.0f} requests per CPU-second,"
                f" {rates[tool] / rates[locust]:.1f} times Locust;"
                f" {count_2 / cpu_2:,.0f} with start-up over {LONG} s"
            )


def watchers(folder):
    with running(sys.executable, "-c", TREE) as pid:
        psrecord = [pid, "--include-children", "--log", "log", "--duration"]
        tools = {"psrecord": psrecord, "leakcheck": ["watch", "--pid", pid, "--budget"]}
        costs = {}
        for name, arguments in tools.items():
            short, long = (
                cpu_and_output(folder, BIN / name, *arguments, seconds, "--interval", 0.1)[0]
                for seconds in (SHORT, 3 * LONG)
            )
            costs[name] = (long - short) / (3 * LONG - SHORT)
            print(
                f"{name:10}{costs[name] * 1e3:6.1f} CPU-ms a second,"
                f" {costs[name] / costs['psrecord']:.2f} times psrecord;"
                f" {short - costs[name] * SHORT:.1f} CPU-s to start and finish"
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for benchmark in (drivers, watchers):
            if benchmark.__name__ in (sys.argv[1:] or [benchmark.__name__]):
                benchmark(Path(scratch))
