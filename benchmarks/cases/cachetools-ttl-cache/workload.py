import itertools
import threading

from cachetools import TTLCache

pages = TTLCache(maxsize=5000, ttl=10)
numbers = itertools.count()
lock = threading.Lock()


def job() -> None:
    with lock:
        number = next(numbers)
        pages[number] = f"{number:>20}" * 100
