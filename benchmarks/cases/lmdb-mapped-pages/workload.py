import itertools
import tempfile

import lmdb

ROWS = 50_000
with tempfile.TemporaryDirectory() as folder:
    with lmdb.open(folder, map_size=2**30, sync=False) as writer:
        for first in range(0, ROWS, 500):
            with writer.begin(write=True) as batch:
                for n in range(first, first + 500):
                    batch.put(b"%08d" % n, bytes(3000))
    thumbnails = lmdb.open(folder, readonly=True, lock=False)
numbers = itertools.count()


def job() -> None:
    with thumbnails.begin() as reader:
        assert reader.get(b"%08d" % (next(numbers) % ROWS))
