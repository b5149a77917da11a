"""Real services, and the known answer for each of their paths."""

import contextlib
import socket
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
GUNICORN = f"{sys.executable} -m gunicorn --chdir {HERE} -b 127.0.0.1:PORT flask_app:app"
UVICORN = f"{sys.executable} -m uvicorn --app-dir {HERE} --port PORT fastapi_app:app"
SERVERS = {
    "flask": f"{GUNICORN} --threads 32",
    "sync": f"{GUNICORN} -w 2",
    "preload": f"{GUNICORN} -w 2 --threads 4 --preload",
    "gevent": f"{GUNICORN} -w 2 -k gevent",
    "gevent-preload": f"{GUNICORN} -w 2 -k gevent --preload",
    "recycled": f"{GUNICORN} -w 2 --max-requests 1000",
    "uwsgi": f"{Path(sys.executable).with_name('uwsgi')} --http-socket 127.0.0.1:PORT --master"
    f" --processes 2 --die-on-term --disable-logging --chdir {HERE} -w flask_app:app",
    "fastapi": UVICORN,
    "uvicorn-workers": f"{UVICORN} --workers 2",
    "node": f"node {HERE / 'node/app.js'} PORT",
    "jvm": f"java -Xms256m -Xmx256m -XX:+AlwaysPreTouch {HERE / 'Shop.java'} PORT",
    "go": f"go run {HERE / 'shop.go'} PORT",
}
PASSES = ("stable", "cache")
PATHS = {
    "healthy": {"verdicts": PASSES},
    "leak": {"verdicts": ("leak",), "bytes_per_job": 1032},
    "tiny": {"verdicts": ("leak",), "bytes_per_job": 16},
    "native": {"verdicts": ("leak",), "bytes_per_job": 1024},
    "rare": {"verdicts": ("leak",), "bytes_per_job": 1000},
    "buffer": {"verdicts": ("leak",), "bytes_per_job": 10_200},
    "lru": {"verdicts": ("cache",), "ceiling": 10_500_000},
    "declared": {"verdicts": ("cache",), "ceiling": 1.25e9},
    "slight": {"verdicts": ("leak",), "bytes_per_job": 24},
    "small": {"verdicts": ("leak",), "bytes_per_job": 100},
    "goroutine": {"verdicts": ("leak",), "resource": "goroutines"},
    "map": {"verdicts": ("leak",), "holder": "app.sessions", "evidence": "held"},
    "listener": {"verdicts": ("leak",), "holder": "app.bus._events.progress"},
    "interval": {"verdicts": ("leak",), "holder": "pending intervals"},
    "thread": {"verdicts": ("leak",), "holder": "app.kept", "bytes_per_job": 1032},
    "expiring": {"verdicts": ("cache",)},
    "hungry": {"verdicts": ("saturation",)},
    "pool": {"verdicts": PASSES, "knee": 6},
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def command(server, port):
    return SERVERS[server].replace("PORT", str(port)).split()


def arguments(server, path):
    port = free_port()
    query = "?key={n}" if path in ("lru", "declared") else ""
    options = ["--pprof", "/debug/pprof"] * (server == "go")
    return [
        *options,
        "--url",
        f"http://127.0.0.1:{port}/{path}{query}",
        "--",
        *command(server, port),
    ]


@contextlib.contextmanager
def running(command, port):
    with subprocess.Popen(command) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield server
        finally:
            server.terminate()
