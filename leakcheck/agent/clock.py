"""The monotonic clock, by a call that a test's frozen time does not replace."""

import functools
import time

# What `time.monotonic` reads: macOS has the first of these, and Linux the second.
MONOTONIC = getattr(time, "CLOCK_UPTIME_RAW", time.CLOCK_MONOTONIC)
monotonic_ns = functools.partial(time.clock_gettime_ns, MONOTONIC)
monotonic = functools.partial(time.clock_gettime, MONOTONIC)
