"""Everyday jobs whose memory is bounded. Large libraries load only with the job that uses them."""

import asyncio
import collections
import concurrent.futures
import csv
import dataclasses
import datetime
import decimal
import email.message
import functools
import hashlib
import io
import itertools
import json
import logging
import os
import pickle
import queue
import random
import re
import socket
import sqlite3
import ssl
import subprocess
import tempfile
import threading
import time
import traceback
import urllib.parse
import uuid
import zlib
from xml.etree import ElementTree

JOBS = []
numbers = itertools.count()
lock = threading.Lock()


def job(function):
    JOBS.append(function.__name__)
    return function


def rows(most=20):
    return [
        {"id": next(numbers), "name": f"item {random.random()}", "price": random.randrange(9999)}
        for _ in range(random.randint(1, most))
    ]


@job
def json_round_trip():
    json.loads(json.dumps({"rows": rows()}))


@job
def regex_search():
    re.findall(r"'(\w+)': (\d+)", str(rows()))


@job
def regex_compile():
    """Every pattern is new, so `re`'s own cache fills and evicts."""
    with lock:  # without it, threads race to evict, and Python 3.11's cache outgrows its bound
        re.compile(rf"order-{next(numbers)}-(\w+)").match("order-1-a")


@functools.cache
def database():
    connection = sqlite3.connect(":memory:", check_same_thread=False)
    connection.execute("create table items (id integer primary key, name text)")
    return connection


@job
def sqlite_upsert():
    key = random.randrange(1000)
    with lock, database() as connection:
        connection.execute("replace into items values (?, ?)", (key, uuid.uuid4().hex))
        connection.execute("select * from items where id >= ? limit 5", (key,)).fetchall()


@job
def sqlite_connect():
    connection = sqlite3.connect(":memory:")
    connection.execute("create table items (id, name, price)")
    connection.executemany("insert into items values (:id, :name, :price)", rows())
    connection.close()


@functools.cache
def logger():
    logging.basicConfig(filename=os.devnull, level="INFO", format="%(asctime)s %(message)s")
    return logging.getLogger("orders")


@job
def log_lines():
    logger().info("order %s: %r", uuid.uuid4(), rows(3))


@job
def handled_errors():
    try:
        int(f"row {next(numbers)}")
    except ValueError:
        traceback.format_exc()


@job
async def async_gather():
    await asyncio.gather(*(asyncio.sleep(random.random() / 500) for _ in range(5)))


@job
async def async_timeout():
    await asyncio.wait_for(asyncio.to_thread(rows), timeout=30)


@job
def new_event_loop():
    asyncio.run(asyncio.sleep(0))


@job
def thread_per_job():
    thread = threading.Thread(target=rows)
    thread.start()
    thread.join()


executor = concurrent.futures.ThreadPoolExecutor(8)


@job
def shared_executor():
    list(executor.map(rows, (5, 10, 20)))


@job
def tls_context():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    client = context.wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), server_hostname="localhost")
    try:
        client.do_handshake()
    except ssl.SSLWantReadError:
        return


@job
def child_process():
    subprocess.run(["echo", str(next(numbers))], capture_output=True, check=True)


@job
def numpy_arrays():
    import numpy as np

    values = np.random.default_rng().normal(size=random.randrange(100, 20_000))
    np.histogram(np.sort(values), bins=20)


@job
def pandas_groups():
    import pandas as pd

    frame = pd.DataFrame(rows(200))
    frame.groupby(frame["id"] % 7)["price"].mean().to_dict()


@functools.cache
def template():
    import jinja2

    source = "{% for row in rows %}<li>{{ row.name | title }}: {{ row.price }}{% endfor %}"
    return jinja2.Environment(autoescape=True).from_string(source)


@job
def jinja_page():
    template().render(rows=rows())


@job
def compress_and_hash():
    hashlib.sha256(zlib.decompress(zlib.compress(pickle.dumps(rows(200))))).hexdigest()


@dataclasses.dataclass
class Invoice:
    total: decimal.Decimal
    due: datetime.date


@job
def decimal_invoice():
    total = sum(decimal.Decimal(row["price"]) / 100 for row in rows())
    due = datetime.date(2020, 1, 1) + datetime.timedelta(random.randrange(9999))
    dataclasses.asdict(Invoice(round(total * decimal.Decimal("1.19"), 2), due))


@job
def xml_tree():
    root = ElementTree.Element("order")
    for row in rows():
        ElementTree.SubElement(root, "item", id=str(row["id"])).text = row["name"]
    ElementTree.fromstring(ElementTree.tostring(root)).findall("item")


@job
def csv_file():
    with tempfile.TemporaryFile("w+") as file:
        csv.DictWriter(file, ("id", "name", "price")).writerows(rows())
        file.seek(0)
        list(csv.reader(file))


@job
def mail_message():
    message = email.message.EmailMessage()
    message["Subject"] = f"Order {next(numbers)}"
    message.set_content(urllib.parse.urlencode(rows()[0]))
    email.message_from_file(io.StringIO(message.as_string()))


@job
def slow_io():
    near, far = socket.socketpair()
    with near, far:
        near.sendall(json.dumps(rows()).encode())
        time.sleep(random.uniform(0.02, 0.1))
        far.recv(65536)


connections = queue.Queue()
for _ in range(5):
    connections.put(collections.deque(maxlen=50))


@job
def connection_pool():
    history = connections.get()
    history.append(rows(3))
    time.sleep(0.002)
    connections.put(history)


@functools.lru_cache(maxsize=2000)
def profile_of(user):
    return rows()


@job
def memoised_lookup():
    json.dumps(profile_of(int(random.paretovariate(0.3))))
