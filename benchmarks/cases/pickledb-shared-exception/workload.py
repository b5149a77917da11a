import contextlib
import os
import tempfile

import pickledb

# pickledb sets a signal handler unless told not to, which only the main thread may do.
with tempfile.TemporaryDirectory() as folder:
    store = pickledb.PickleDB(os.path.join(folder, "visits.json"), False, False)


def job() -> None:
    visit = {"user": 17, "page": "/basket"}
    with contextlib.suppress(TypeError):
        store.set(visit["user"], visit)
