"""Leaks whose guilty line is marked with the job's name."""

import asyncio
import collections
import ctypes
import socket
import threading
import time

history, callbacks = [], []
libc = ctypes.CDLL(None)


recent = collections.deque(maxlen=600)


def beside_a_full_cache():
    recent.append(bytearray(5000))
    history.append(bytearray(3000))  # beside_a_full_cache
    time.sleep(0.02)


def in_a_closure():
    payload = bytearray(2000)
    callbacks.append(lambda: payload)  # in_a_closure
    time.sleep(0.001)


def in_native_code():
    scratch = bytearray(5000)
    libc.malloc(200)  # in_native_code
    time.sleep(0.001)
    return scratch


def in_a_library():
    libc.strdup(b"x" * 200)  # in_a_library
    time.sleep(0.001)


def of_sockets():
    with open(__file__) as source:
        source.read(1)
    history.append(socket.socket())  # of_sockets
    time.sleep(0.01)


def of_threads():
    threading.Thread(
        target=threading.Event().wait, name="poller", daemon=True
    ).start()  # of_threads
    time.sleep(0.02)


async def heartbeat():
    while True:
        await asyncio.sleep(3600)


async def in_a_pending_task():
    await asyncio.create_task(asyncio.sleep(0.005))
    asyncio.create_task(heartbeat())  # noqa: RUF006  # in_a_pending_task
