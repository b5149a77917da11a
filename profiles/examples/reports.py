"""Workloads for the example profiles. Standard library only."""

import asyncio
import fnmatch
import itertools
import random

numbers = itertools.count()
FILES = ["run-3-a.log", "run-40-b.log", "notes.txt"]


def find_logs():
    """Every pattern is new, so fnmatch's cache of compiled patterns fills."""
    fnmatch.filter(FILES, f"run-{next(numbers)}-*.log")


async def open_pool():
    return asyncio.Semaphore(10)


async def query(pool):
    """Stands for a database call through a pool of ten connections."""
    async with pool:
        await asyncio.sleep(random.uniform(0.004, 0.006))
