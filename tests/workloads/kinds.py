"""One job for each kind of memory behaviour, with its known answer."""

import asyncio
import collections
import ctypes
import functools
import gc
import itertools
import logging
import mmap
import multiprocessing
import os
import queue
import random
import sqlite3
import threading
import time

KINDS = {}
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
numbers = itertools.count(1)
kept, databases, ticks, refreshes = [], [], [], []
lock = threading.Lock()


def kind(*verdicts, **truth):
    def register(job):
        KINDS[job.__name__] = {"verdicts": verdicts, **truth}
        return job

    return register


def once(start):
    """Runs `start` with the first job, since importing this file must start nothing."""
    cached = functools.cache(start)

    def started():
        with lock:
            return cached()

    return started


def background(loop):
    return once(lambda: threading.Thread(target=loop, daemon=True).start())


def work():
    return sum(range(300))


@kind("stable")
def healthy():
    {"number": next(numbers), "text": str(work())}


@kind("stable")
def empty():
    pass


@kind("stable")
async def healthy_async():
    await asyncio.sleep(0)


@kind("leak", bytes_per_job=1040, holder="kinds.kept", evidence="held")
def python_leak():
    kept.append(b"%0999d" % work())
    time.sleep(0.001)


@kind("leak", bytes_per_job=305)
def handler_for_each_job():
    logging.getLogger("jobs").addHandler(logging.NullHandler())
    time.sleep(0.005)


local = threading.local()


@kind("stable", "cache")
def cursors_that_native_code_trims():
    if not hasattr(local, "database"):
        databases.append(database := sqlite3.connect(":memory:"))
        local.database = database
    local.database.cursor().execute("select 1")
    time.sleep(0.02)


@kind("leak", bytes_per_job=1040)
async def async_leak():
    kept.append(b"%0999d" % work())
    await asyncio.sleep(0.001)


@kind("leak", bytes_per_job=1)
def native_one_byte():
    if next(numbers) % 32 == 0:
        libc.malloc(24)  # a chunk of 32 bytes


@kind("leak", bytes_per_job=4096 / 50)
def raw_mmap():
    if next(numbers) % 50 == 0:
        kept.append(region := mmap.mmap(-1, 4096, flags=mmap.MAP_PRIVATE))
        region[0] = 1
    work()


@kind("leak", bytes_per_job=4096)
def shared_mmap_to_the_limit():
    kept.append(region := mmap.mmap(-1, 4096))
    region[0] = 1


@kind("leak", bytes_per_job=10_000 / 500)
def one_in_hundreds():
    if random.random() < 1 / 500:
        kept.append(bytearray(10_000))
    work()


@kind("leak", bytes_per_job=2**20 / 20_000)
def rare_bursts():
    if next(numbers) % 20_000 == 0:
        kept.append(bytearray(2**20))
    sum(range(2000))


@kind("leak", bytes_per_job=2048 / 10)
def error_path():
    work()
    if next(numbers) % 10 == 0:
        kept.append(bytearray(2000))
        raise ConnectionError("refused")


@kind("leak")
def under_contention():
    if lock.acquire(blocking=False):
        time.sleep(0.001)
        lock.release()
    else:
        kept.append(bytearray(500))
        time.sleep(0.001)


@background
def ticking():
    while True:
        time.sleep(0.25)
        ticks.append(bytearray(25_000))


@kind("leak", bytes_per_hour=100_000 * 3600)
def timer_driven():
    ticking()
    time.sleep(0.001)  # or the timer would wait long for its turn


def keep_in_child():
    kept.append(bytearray(2000))


pool = once(lambda: multiprocessing.get_context("spawn").Pool(2))


@kind("leak", bytes_per_job=2080)
def in_a_child_process():
    pool().apply(keep_in_child)


@kind("stable", "cache")
def healthy_child_process():
    pool().apply(work)


@functools.lru_cache(maxsize=3_000_000)
def huge_cache(number):
    return b"%01000d" % number


@kind("leak", bytes_per_job=32)
def behind_a_filling_cache():
    huge_cache(next(numbers))
    libc.malloc(24)
    time.sleep(0.001)


def cycle():
    node = {"payload": bytearray(1000)}
    node["self"] = node


@kind("leak")
def cycles_with_collector_off():
    gc.disable()
    cycle()
    time.sleep(0.001)


@kind("leak", resource="fds")
def descriptors():
    os.open(os.devnull, os.O_RDONLY)


@kind("leak", resource="threads")
def threads():
    threading.Thread(target=threading.Event().wait, daemon=True).start()


@kind("cache", ceiling=3_000_000 * 1190)
def lru_too_large_to_fill():
    huge_cache(next(numbers))
    time.sleep(0.001)


recent, memo, slots = collections.OrderedDict(), {}, {}


@kind("cache", ceiling=10_000 * 1200)
def evicting_dict():
    with lock:
        recent[next(numbers)] = bytearray(1000)
        if len(recent) > 10_000:
            recent.popitem(last=False)
    work()


@kind("cache", ceiling=20_000 * 1200)
def finite_memo():
    memo.setdefault(random.randrange(20_000), bytearray(1000))
    work()


expiring = collections.deque()


def expire_after(seconds):
    with lock:
        expiring.append((now := time.monotonic(), bytearray(1000)))
        while expiring[0][0] < now - seconds:
            expiring.popleft()
    time.sleep(0.001)


@kind("cache")
def entries_that_expire():
    expire_after(2)


@kind("cache")
def entries_that_expire_slowly():
    expire_after(10)


unsent = []


@background
def flushing():
    while True:
        time.sleep(15)
        unsent.clear()


@kind("cache", "stable", "saturation")
def flushed_by_a_slow_timer():
    flushing()
    unsent.append(bytearray(300))
    time.sleep(0.005)


@functools.lru_cache(maxsize=100_000)
def tenant(number):
    return []


@kind("leak")
def inside_a_bounded_cache():
    tenant(random.randrange(1 + next(numbers) // 100)).append(bytearray(500))
    time.sleep(0.001)


@functools.lru_cache(maxsize=2_000_000)
def account(name):
    return [bytearray(200)]


@kind("leak")
def in_a_hot_entry():
    account(next(numbers))
    account("audit").append(bytearray(300))
    time.sleep(0.001)


pages_seen = collections.defaultdict(lambda: collections.deque(maxlen=2000))


@kind("cache", ceiling=400 * 2000 * 270)
def a_deque_for_each_user():
    pages_seen[random.randrange(400)].append(bytearray(200))
    time.sleep(0.005)


batch, rows = [], []


@kind("leak", bytes_per_job=168)
def beside_a_flushed_batch():
    with lock:
        batch.append(bytearray(1000))
        kept.append(bytearray(60))
        if len(batch) >= 2000:
            batch.clear()
    time.sleep(0.01)


@kind("cache", "stable")
def flushed_batch():
    with lock:
        rows.append(bytearray(200))
        if len(rows) >= 30_000:
            rows.clear()
    work()


capped = collections.OrderedDict()


@kind("cache", ceiling=200_000 * 680, holder="kinds.capped")
def capped_far_away():
    time.sleep(0.005)
    with lock:
        capped[next(numbers)] = bytes(500)
        if len(capped) > 200_000:
            capped.popitem(last=False)


class Budgeted:
    def __init__(self, most):
        self.most, self.used, self.bodies = most, 0, {}

    def put(self, key, body):
        self.bodies[key] = body
        self.used += len(body)
        while self.used > self.most:
            self.used -= len(self.bodies.pop(next(iter(self.bodies))))


responses = Budgeted(512 * 2**20)


@kind("cache", ceiling=1.06 * 512 * 2**20, holder="kinds.responses.bodies")
def byte_budget():
    time.sleep(0.005)
    with lock:
        responses.put(next(numbers), bytes(random.randrange(1000, 3000)))


@kind("cache", holder="kinds.expiring")
def five_minute_expiry():
    expire_after(300)
    time.sleep(0.02)


@once
def django_cache():
    from django.core.cache.backends.locmem import LocMemCache

    return LocMemCache("pages", {"OPTIONS": {"MAX_ENTRIES": 1_000_000}})


@kind("cache")
def django_local_memory():
    django_cache().set(f"page/{next(numbers)}", "x" * 300)
    time.sleep(0.005)


connections = set()


class Connection:
    def __init__(self):
        self.buffer = bytearray(2000)


@kind("cache")
async def kept_alive_by_a_timer():
    connections.add(connection := Connection())
    asyncio.get_running_loop().call_later(65, connections.discard, connection)
    await asyncio.sleep(0.02)


tokens = {}


def read_token(key):
    if key in tokens and tokens[key][0] < time.monotonic() - 5:
        del tokens[key]
    return tokens.get(key)


@kind("leak", holder="kinds.tokens")
def expiry_on_read_alone():
    if not read_token(key := next(numbers)):
        tokens[key] = time.monotonic(), bytes(300)
    time.sleep(0.005)


documents, by_title = collections.OrderedDict(), {}


@kind("leak", holder="kinds.by_title")
def index_that_eviction_forgets():
    time.sleep(0.005)
    with lock:
        documents[number := next(numbers)] = bytes(1000)
        by_title[f"title {number}"] = number
        if len(documents) > 500:
            documents.popitem(last=False)


in_progress = {}


@kind("leak", holder="kinds.in_progress")
def removal_on_success_alone():
    in_progress[number := next(numbers)] = bytes(1000)
    time.sleep(0.005)
    if number % 10 == 0:
        raise TimeoutError
    del in_progress[number]


@kind("leak", bytes_per_job=72, holder="kinds.kept")
def beside_expiring_entries():
    expire_after(2)
    kept.append(b"%025d" % next(numbers))


@kind("leak", evidence="lost")
def reference_never_released():
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(Connection()))
    time.sleep(0.001)


@background
def refreshing():
    while True:
        time.sleep(4)
        refreshes.append(bytes(2**20) + b"!")


@kind("leak", bytes_per_hour=2**20 * 900)
def on_a_slow_timer():
    refreshing()
    work()


first_job_at, load_model = once(time.monotonic), once(lambda: bytearray(20 * 2**20))


@kind("cache")
def late_initialisation():
    if time.monotonic() - first_job_at() > 1.5:
        load_model()
    sum(range(2000))


@kind("stable")
def cyclic_garbage():
    cycle()


@kind("cache", "stable")
def fragmentation():
    blocks = [bytearray(random.randrange(600, 20_000)) for _ in range(10)]
    slots[random.randrange(2000)] = blocks[5]


@kind("saturation", bytes_per_concurrent_job=4 * 2**20)
def held_in_flight():
    block = bytearray(4 * 2**20)
    time.sleep(0.01)
    del block


backlog = queue.SimpleQueue()


@background
def consuming():
    while True:
        backlog.get()
        time.sleep(0.0005)


@kind("saturation")
def draining_backlog():
    consuming()
    backlog.put(bytearray(10_000))


def pool_of(size):
    free = threading.Semaphore(size)

    def job():
        with free:
            time.sleep(0.015)

    job.__name__ = f"pool_of_{size}"
    return kind("stable", knee=size)(job)


pool_of_3, pool_of_12, pool_of_22 = pool_of(3), pool_of(12), pool_of(22)


def faults(truth, result):
    """How a `--json` result differs from the kind's known answer."""
    leak = result["leak"] or {}
    if result["verdict"] not in truth["verdicts"]:
        return [f"{result['verdict']}: {result['error'] or result['reasons']}"]
    found = []
    if result["passed"] == (result["verdict"] == "leak"):
        found.append(f"passed is {result['passed']}")
    if leak and leak["resource"] != truth.get("resource", "memory"):
        found.append(f"resource is {leak['resource']}")
    measured = {
        **(result["saturation"] or {}),
        **leak,
        "ceiling": (result["cache"] or {}).get("bytes"),
    }
    for key in truth.keys() & measured.keys() - {"resource", "evidence"}:
        if abs(measured[key] / truth[key] - 1) > 0.25:
            found.append(f"{key} is {measured[key]:.4g}, not {truth[key]:.4g}")
    holders = [each["path"] for each in (leak or result["cache"] or {}).get("holders", ())]
    if truth.get("holder") not in (None, *holders[:1]):
        found.append(f"the holders are {holders}")
    if truth.get("evidence") not in (None, leak.get("evidence")):
        found.append(f"the evidence is {leak.get('evidence')}")
    if "knee" in truth and abs((result["capacity"]["knee"] or 0) - truth["knee"]) > 1:
        found.append(f"knee is {result['capacity']['knee']}")
    return found
