import itertools
from pathlib import PurePosixPath

numbers = itertools.count()


def job() -> None:
    PurePosixPath("uploads", f"scan-{next(numbers):010d}.png").suffix  # noqa: B018
