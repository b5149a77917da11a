"""Per-worker buffers of finished jobs, sent down their own pipe when full."""

import os
import struct
import threading

# Enqueued, started and finished on the monotonic clock in nanoseconds; worker; outcome.
JOB = struct.Struct("=qqqii")
BUFFER_BYTES = 1024 * JOB.size


class Journal:
    def __init__(self, pipe: int, workers: int) -> None:
        self._pipe, self._pid = pipe, os.getpid()
        self._lock = threading.Lock()
        # Allocated and touched now, so that the instrument never grows during the run.
        self.buffers = [memoryview(bytearray(b"\1") * BUFFER_BYTES) for _ in range(workers)]

    def send(self, records: memoryview) -> None:
        if os.getpid() != self._pid:  # a child that the job forked has returned from it
            raise SystemExit
        with self._lock:
            while records:
                records = records[os.write(self._pipe, records) :]
