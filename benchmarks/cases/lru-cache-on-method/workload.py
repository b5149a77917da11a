import functools


class Series:
    def __init__(self):
        self.points = [n * 0.25 for n in range(2000)]

    @functools.lru_cache  # noqa: B019
    def peak(self):
        return max(self.points)


def job() -> None:
    Series().peak()
