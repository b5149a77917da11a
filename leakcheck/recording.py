"""What was recorded, and its format on disk: a manifest and append-only Arrow streams."""

import contextlib
import functools
import json
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import TypeAdapter, ValidationError

from leakcheck.model.errors import UsageError
from leakcheck.model.records import Checkpoint, Manifest, ProcessRow, Reading, TracePoint, Work

# 1: the first. 2: readings have `ram_files`, and `words` replaces `last_output`.
# A column that an older run lacks reads as 0.
FORMAT = 2
MANIFEST = "manifest.json"
TRACES = "traces"
OUTPUT = "output.log"
FREE_TEXT = (
    "fault",
    "exercised",
    "errors",
    "notices",
    "sites",
    "repeat",
)  # where a workload's words can get in
MAX_STORED_JOBS = 20_000_000  # 60 to 180 MB; past it, each sample's aggregates stand in

ARROW_TYPES = {int: pa.int64(), float: pa.float64(), str: pa.string(), bool: pa.bool_()}


def _schema(*records: type) -> pa.Schema:
    return pa.schema(
        (column.name, ARROW_TYPES[typing.cast(type, column.type)])
        for record in records
        for column in fields(record)
    )


SCHEMAS = {
    "samples": _schema(Checkpoint, Reading, Work),
    "processes": _schema(ProcessRow, Reading),
    "trace": _schema(TracePoint),
    # Differences compress several times better than three clock readings would.
    "jobs": pa.schema(
        [(name, pa.int64()) for name in ("enqueued_ns", "wait_ns", "run_ns")]
        + [(name, pa.int16()) for name in ("worker", "outcome")]
    ),
}


@functools.cache
def _manifest_type() -> TypeAdapter[Manifest]:
    return TypeAdapter(Manifest)


def empty_table(name: str) -> pd.DataFrame:
    frame: pd.DataFrame = SCHEMAS[name].empty_table().to_pandas()
    return frame


def _read_table(folder: Path, name: str) -> pd.DataFrame:
    batches = []
    # A killed run ends in a torn batch; everything before it is whole.
    with (
        contextlib.suppress(pa.ArrowInvalid, OSError),
        pa.OSFile(str(folder / f"{name}.arrows")) as file,
    ):
        for batch in pa.ipc.open_stream(file):
            batches.append(batch)
    if not batches:
        return empty_table(name)
    frame: pd.DataFrame = pa.Table.from_batches(batches).to_pandas()
    return frame.reindex(columns=SCHEMAS[name].names, fill_value=0)


@dataclass(frozen=True)
class RawSeries:
    """Memory as another program recorded it, in order of time."""

    name: str
    time: NDArray[np.float64]  # seconds, or a count where the input has no clock
    bytes: NDArray[np.float64]
    load: NDArray[np.float64] | None = None
    cpu: NDArray[np.float64] | None = None
    heap: bool = False  # a collector's own heap, and not a whole process
    limit: float | None = None  # bytes, where the input gives it

    def take(self, points: NDArray[np.intp]) -> "RawSeries":
        load, cpu = (None if each is None else each[points] for each in (self.load, self.cpu))
        return replace(self, time=self.time[points], bytes=self.bytes[points], load=load, cpu=cpu)


@dataclass(frozen=True)
class Recording:
    folder: Path
    manifest: Manifest
    samples: pd.DataFrame
    processes: pd.DataFrame
    attempts: pd.DataFrame | None = None  # where it is a job log
    series: tuple[RawSeries, ...] = ()  # where it is imported; once judged, the worst comes first

    @classmethod
    def open(cls, folder: Path) -> "Recording":
        inside = min(folder.glob(f"*/{MANIFEST}"), default=None)
        if inside and not (folder / MANIFEST).exists():
            raise UsageError(f"{folder} is a folder of runs. Name one, such as {inside.parent}.")
        try:
            document = json.loads((folder / MANIFEST).read_bytes())
            if (version := document["format"]) not in range(1, FORMAT + 1):
                raise UsageError(
                    f"{folder} is in format {version}, and this leakcheck reads up to {FORMAT}."
                    " Upgrade leakcheck."
                )
            if version == 1:
                output = document["last_output"].removeprefix("\nIts last output:\n")
                document["words"] = {"output": output}
            manifest = _manifest_type().validate_python(document)
        except (
            OSError,
            KeyError,
            TypeError,
            UnicodeError,
            json.JSONDecodeError,
            ValidationError,
        ) as error:
            raise UsageError(
                f"{folder} is not a saved run: cannot read its {MANIFEST}: {error}"
            ) from None
        samples = _read_table(folder, "samples")
        if len(samples) < manifest.samples:
            raise UsageError(
                f"{folder} is damaged: samples.arrows holds {len(samples)} of its"
                f" {manifest.samples} rows."
            )
        return cls(folder, manifest, samples, _read_table(folder, "processes"))

    @property
    def is_run(self) -> bool:
        return self.attempts is None and not self.series

    def _stored(self, name: str) -> pd.DataFrame:
        return _read_table(self.folder, name) if self.is_run else empty_table(name)

    @functools.cached_property
    def trace(self) -> pd.DataFrame:
        return self._stored("trace")

    @property
    def traces(self) -> Path:
        """The folder of failed jobs' tracebacks, screenshots and pages."""
        beside_a_log = Path(f"{self.folder}.{TRACES}")
        return self.folder / TRACES if self.is_run else beside_a_log

    @functools.cached_property
    def jobs(self) -> pd.DataFrame:
        if self.attempts is not None:
            return self.attempts
        stored = self._stored("jobs")
        started = stored["enqueued_ns"] + stored["wait_ns"]
        codes = {0: "success"} | {n: error.code for n, error in self.manifest.errors.items()}
        return pd.DataFrame(
            {
                "enqueued": stored["enqueued_ns"] / 1e9,
                "started": started / 1e9,
                "finished": (started + stored["run_ns"]) / 1e9,
                "worker": stored["worker"],
                "outcome": stored["outcome"]
                .astype("category")
                .map(lambda n: codes.get(n, "failed"))
                .astype("category"),
            },
            copy=False,
        )


class Recorder:
    """Saves a run as it goes, so that whatever ends it, the run so far opens."""

    def __init__(self, folder: Path, manifest: Manifest, redact: Callable[[str], str]) -> None:
        if folder.is_dir() and any(folder.iterdir()):
            raise UsageError(
                f"--out: {folder} is not empty. Choose a new folder; none is overwritten."
            )
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._files = {name: (folder / f"{name}.arrows").open("xb") for name in SCHEMAS}
        except OSError as error:
            raise UsageError(f"--out: cannot write to {folder}: {error.strerror}.") from None
        self.folder, self.manifest = folder, manifest
        self.stored_jobs = 0
        compressed = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        self._writers = {
            name: pa.ipc.new_stream(
                file, SCHEMAS[name], options=compressed if name == "jobs" else None
            )
            for name, file in self._files.items()
        }
        self._redact = redact
        self._kept: dict[str, list[pa.RecordBatch]] = {"samples": [], "processes": []}
        self._saved_manifest = ""
        self.save_manifest()

    def save_manifest(self) -> None:
        document = _manifest_type().dump_python(self.manifest, mode="json")
        document |= {key: self._redacted(document[key]) for key in FREE_TEXT}
        text = json.dumps({"format": FORMAT, **document}, indent=1)
        if text != self._saved_manifest:
            draft = self.folder / f"{MANIFEST}.part"
            draft.write_text(text)
            draft.replace(self.folder / MANIFEST)
            self._saved_manifest = text

    def _redacted(self, value: object) -> object:
        if isinstance(value, dict):
            return {
                key: each if key in ("category", "file", "kind", "method") else self._redacted(each)
                for key, each in value.items()
            }
        if isinstance(value, list):
            return [self._redacted(each) for each in value]
        return self._redact(value) if isinstance(value, str) else value

    def add_sample(self, checkpoint: Checkpoint, reading: Reading, work: Work) -> None:
        self.save_manifest()
        self._add_rows("samples", [vars(checkpoint) | vars(reading) | vars(work)])

    def add_processes(
        self,
        at: Checkpoint,
        readings: Mapping[int, Reading],
        describe: Callable[[int], tuple[str, str]],
    ) -> None:
        rows = (
            vars(ProcessRow(at.time, at.jobs, pid, *describe(pid))) | vars(reading)
            for pid, reading in readings.items()
        )
        self._add_rows("processes", list(rows))

    def add_trace(self, points: list[TracePoint]) -> None:
        self._add_rows("trace", [vars(point) for point in points])

    def add_jobs(self, columns: Mapping[str, NDArray[np.integer]]) -> None:
        if room := MAX_STORED_JOBS - self.stored_jobs:
            batch = pa.RecordBatch.from_pydict(columns, SCHEMAS["jobs"]).slice(0, room)
            self._append("jobs", batch)
            self.stored_jobs += len(batch)

    def samples(self) -> pd.DataFrame:
        return self._so_far("samples")

    def processes(self) -> pd.DataFrame:
        return self._so_far("processes")

    def _so_far(self, name: str) -> pd.DataFrame:
        table = pa.Table.from_batches(self._kept[name], SCHEMAS[name]).combine_chunks()
        self._kept[name] = table.to_batches()
        frame: pd.DataFrame = table.to_pandas(use_threads=False)
        return frame

    def _add_rows(self, name: str, rows: list[dict[str, object]]) -> None:
        batch = pa.RecordBatch.from_pylist(rows, SCHEMAS[name])
        self._kept.get(name, []).append(batch)
        self._append(name, batch)

    def close(self, output: str) -> None:
        for name, writer in self._writers.items():
            writer.close()
            self._files[name].close()
        self.manifest.samples = sum(map(len, self._kept["samples"]))
        self.save_manifest()
        if output:
            (self.folder / OUTPUT).write_text(self._redact(output))

    def _append(self, name: str, batch: pa.RecordBatch) -> None:
        self._writers[name].write_batch(batch)
        self._files[name].flush()
