import itertools
import threading

import regex

numbers = itertools.count()
lock = threading.Lock()


def job() -> None:
    with lock:
        number = next(numbers)
        words = "|".join(f"{n}-part-{number:08}" for n in range(10))
        regex.compile(words).search("no such part in stock")
