"""What was recorded: a run of leakcheck's own, a memory series, or a job log."""

from leakcheck.recording.imported import JobLog, MemorySeries
from leakcheck.recording.run import Run

Recording = Run | MemorySeries | JobLog
__all__ = ["JobLog", "MemorySeries", "Recording", "Run"]
