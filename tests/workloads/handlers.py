"""What the test services do for each path."""

import collections
import ctypes
import functools
import itertools
import threading
import time

libc = ctypes.CDLL(None)
numbers = itertools.count(1)
kept = []
recent = collections.OrderedDict()
lock = threading.Lock()
pool = threading.Semaphore(6)


@functools.lru_cache(maxsize=1_000_000)
def render(key):
    return bytearray(1000)


def handle(kind, key=""):
    if kind == "leak":
        kept.append(b"%0991d" % 0)  # 1,024 bytes
    elif kind == "tiny" and next(numbers) % 2:
        libc.malloc(24)  # a chunk of 32 bytes
    elif kind == "buffer":
        kept.append(bytearray(10_140))
    elif kind == "native":
        libc.malloc(1016)
    elif kind == "rare" and next(numbers) % 50 == 0:
        kept.append(bytearray(50_000))
    elif kind == "lru":
        with lock:
            recent[key] = bytearray(10_000)
            if len(recent) > 1000:
                recent.popitem(last=False)
    elif kind == "declared":
        render(key)
    elif kind == "hungry":
        block = bytearray(8 * 2**20)
        time.sleep(0.02)
        del block
    elif kind == "metrics":
        with open("/proc/self/statm") as statm:
            return f"process_resident_memory_bytes {int(statm.read().split()[1]) * 4096}\n"
    elif kind == "pool":
        with pool:
            time.sleep(0.08)  # far longer than the rest of a request, which adds to the knee
    return "ok"
