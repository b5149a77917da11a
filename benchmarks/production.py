"""The recorder beside an OpenTelemetry span, large job logs, and admission under overload.

Usage: python benchmarks/production.py [recorder|logs|admission]. Run it on an idle machine.
"""

import asyncio
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

import leakcheck

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from workloads import logs

JOBS = 100_000
CLIENT_TIMEOUT, LOAD_SECONDS = 0.5, 10
SERVICE = """
import contextlib, json, os, threading, time
import flask, leakcheck

app, database = flask.Flask(__name__), threading.Semaphore(8)
result = json.loads(os.environ["MEASURED"])
admit = leakcheck.Admission.from_result(result).admit if result else contextlib.nullcontext

@app.get("/")
def query():
    try:
        with admit(), database:
            time.sleep(0.04)
    except leakcheck.Overloaded:
        return "busy", 503
    return "ok"
"""


class Discard(SpanExporter):
    """The cheapest exporter there can be, which favours OpenTelemetry."""

    def export(self, spans):
        return SpanExportResult.SUCCESS


def recorder(folder):
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(Discard(), max_queue_size=JOBS))
    tracer, log = provider.get_tracer("jobs"), leakcheck.JobLog(folder / "jobs.jsonl")
    fields = {"profile": "light", "priority": 3, "attempt": 1}
    start = {
        "worker": "MainThread",
        "process": "host:1",
        "rssStart": 2**26,
        "cpuStart": 0.5,
        "tasksStart": 1,
    }
    end = {"status": "success", "rssEnd": 2**26, "cpuEnd": 0.5, "tasksEnd": 1}

    def ours(number):
        with log.attempt(number, enqueued_at=1.79e9, **fields):
            pass

    def theirs(number):
        attributes = {"id": number, "enqueuedAt": 1.79e9, **fields, **start}
        with tracer.start_as_current_span("job", attributes=attributes) as span:
            span.set_attributes(end)

    costs = {ours: [], theirs: []}
    for record in 3 * [ours, theirs]:
        began = time.process_time()
        for number in range(JOBS):
            record(number)
        provider.force_flush()
        costs[record].append((time.process_time() - began) / JOBS * 1e6)
    mine, span = (np.median(each) for each in costs.values())
    print(f"recorder: {mine:.1f} CPU-us a job, {mine / span:.2f} times a span's {span:.1f}")


def large_logs(folder):
    million, path = logs.queue(8, jobs=10**6).assign(priority=1, worker="w"), folder / "big.jsonl"
    span = million["finishedAt"].max() - million["enqueuedAt"].min()
    for part in range(10):
        shifted = million.assign(id=np.arange(10**6) + part * 10**6, rssEnd=2**26)
        shifted[["enqueuedAt", "startedAt", "finishedAt"]] += part * span
        shifted.to_json(path, orient="records", lines=True, mode="a", double_precision=6)
        if part in (0, 9):
            command = [sys.executable, "-m", "leakcheck", "analyze", path, "--json"]
            began = time.perf_counter()
            with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
                knee = json.load(process.stdout)["capacity"]["knee"]
                peak = os.wait4(process.pid, 0)[2].ru_maxrss / 2**20
            seconds = time.perf_counter() - began
            print(f"{part + 1} million rows: {seconds:.1f} s, {peak:.1f} GiB, knee {knee} of 8")


async def offer(port, rate):
    """Random arrivals whose clients give up. Gives goodput, and the P95 of the answers."""

    async def request():
        began = time.monotonic()
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        try:
            writer.write(b"GET / HTTP/1.0\r\n\r\n")
            if (await reader.read()).split()[1] == b"200":
                good.append(time.monotonic() - began)
        finally:
            writer.close()

    good, tasks, chance = [], [], random.Random(0)
    due = start = time.monotonic()
    while (due := due + chance.expovariate(rate)) < start + LOAD_SECONDS:
        await asyncio.sleep(due - time.monotonic())
        tasks.append(asyncio.create_task(asyncio.wait_for(request(), CLIENT_TIMEOUT)))
    await asyncio.gather(*tasks, return_exceptions=True)
    return len(good) / LOAD_SECONDS, np.quantile(good, 0.95)


def admission(folder):
    (folder / "service.py").write_text(SERVICE)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "gunicorn", "--chdir", str(folder), "--threads", "200"]
    command += ["-b", f"127.0.0.1:{port}", "--log-level", "critical", "service:app"]
    os.environ["MEASURED"] = "null"
    measured = leakcheck.step(url=f"http://127.0.0.1:{port}/", command=command, out=folder / "run")
    capacity = measured.to_dict()["capacity"]
    print("measured: knee {knee}, {throughput:.0f} requests/s, P95 {p95:.3f} s".format(**capacity))
    for name, result in (("without", None), ("with", {"capacity": capacity})):
        with subprocess.Popen(command, env=os.environ | {"MEASURED": json.dumps(result)}) as server:
            time.sleep(2)
            goodput, p95 = asyncio.run(offer(port, 3 * capacity["throughput"]))
            server.send_signal(3)  # gunicorn's quick shutdown
        print(
            f"at 3 times capacity, {name} admission: {goodput / capacity['throughput']:.0%} of peak"
            f" goodput, P95 {p95 / capacity['p95']:.1f} times the knee's"
        )


if __name__ == "__main__":
    benchmarks = {"recorder": recorder, "logs": large_logs, "admission": admission}
    for chosen in sys.argv[1:] or benchmarks:
        with tempfile.TemporaryDirectory() as scratch:
            benchmarks[chosen](Path(scratch))
