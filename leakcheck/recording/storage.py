"""A run on disk: a manifest, and tables that grow as it goes."""

import functools
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import TypeAdapter, ValidationError

from leakcheck.model.errors import UsageError
from leakcheck.model.records import Checkpoint, Notice, ProcessRow, Reading, TracePoint, Work
from leakcheck.recording.manifest import Manifest
from leakcheck.recording.migration import from_format_1
from leakcheck.recording.run import Run
from leakcheck.recording.tables import SCHEMAS, as_frame, read_table

# 1: the first. 2: each process has a runtime, and the manifest has the heap's evidence.
FORMAT = 2
MANIFEST = "manifest.json"
OUTPUT = "output.log"
FREE_TEXT = ("fault", "exercised", "errors", "notices", "sites", "repeat")
MAX_STORED_JOBS = 20_000_000  # 60 to 180 MB; past it, each sample's aggregates stand in


@functools.cache
def _manifest_type() -> TypeAdapter[Manifest]:
    return TypeAdapter(Manifest)


def open_run(folder: Path) -> Run:
    inside = min(folder.glob(f"*/{MANIFEST}"), default=None)
    if inside and not (folder / MANIFEST).exists():
        raise UsageError(f"{folder} is a folder of runs. Name one, such as {inside.parent}.")
    samples, processes = read_table(folder, "samples"), read_table(folder, "processes")
    try:
        document = json.loads((folder / MANIFEST).read_bytes())
        if (version := document["format"]) not in range(1, FORMAT + 1):
            raise UsageError(
                f"{folder} is in format {version}, and this leakcheck reads up to {FORMAT}."
                " Upgrade leakcheck."
            )
        if version == 1:
            document, samples, processes = from_format_1(document, samples, processes)
        manifest = _manifest_type().validate_python(document)
    except (OSError, KeyError, TypeError, UnicodeError, json.JSONDecodeError, ValidationError) as e:
        raise UsageError(f"{folder} is not a saved run: cannot read its {MANIFEST}: {e}") from None
    if len(samples) < manifest.samples:
        raise UsageError(
            f"{folder} is damaged: samples.arrows holds {len(samples)} of its"
            f" {manifest.samples} rows."
        )
    return Run(folder, manifest, samples, processes)


class RunWriter:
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
        self._stored_jobs = 0
        compressed = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        self._writers = {
            name: pa.ipc.new_stream(
                file, SCHEMAS[name], options=compressed if name == "jobs" else None
            )
            for name, file in self._files.items()
        }
        self._redact = redact
        self._kept: dict[str, list[pa.RecordBatch]] = {"samples": [], "processes": []}
        self._saved: Manifest | None = None
        self._save_manifest()

    def update(self, **changes: Any) -> None:
        self.manifest = replace(self.manifest, **changes)

    def note(self, code: str, message: str) -> None:
        if all(notice.code != code for notice in self.manifest.notices):
            self.update(notices=(*self.manifest.notices, Notice(code, message)))

    def _save_manifest(self) -> None:
        if self.manifest != self._saved:
            document = _manifest_type().dump_python(self.manifest, mode="json")
            document |= {key: self._redacted(document[key]) for key in FREE_TEXT}
            draft = self.folder / f"{MANIFEST}.part"
            draft.write_text(json.dumps({"format": FORMAT, **document}))
            draft.replace(self.folder / MANIFEST)
            self._saved = self.manifest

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
        self._save_manifest()
        self._add_rows("samples", [vars(checkpoint) | vars(reading) | vars(work)])

    def add_processes(
        self,
        at: Checkpoint,
        readings: Mapping[int, Reading],
        describe: Callable[[int], tuple[str, str, str]],
    ) -> None:
        rows = (
            vars(ProcessRow(at.time, at.jobs, pid, *describe(pid))) | vars(reading)
            for pid, reading in readings.items()
        )
        self._add_rows("processes", list(rows))

    def add_trace(self, points: list[TracePoint]) -> None:
        self._add_rows("trace", [vars(point) for point in points])

    def add_jobs(self, columns: Mapping[str, NDArray[np.integer]]) -> None:
        if room := MAX_STORED_JOBS - self._stored_jobs:
            batch = pa.RecordBatch.from_pydict(columns, SCHEMAS["jobs"]).slice(0, room)
            self._append("jobs", batch)
            self._stored_jobs += len(batch)

    def so_far(self) -> Run:
        for name, batches in self._kept.items():
            whole = pa.Table.from_batches(batches, SCHEMAS[name]).combine_chunks()
            self._kept[name] = whole.to_batches()
        return Run(self.folder, self.manifest, *(as_frame(*each) for each in self._kept.items()))

    def _add_rows(self, name: str, rows: list[dict[str, object]]) -> None:
        batch = pa.RecordBatch.from_pylist(rows, SCHEMAS[name])
        self._kept.get(name, []).append(batch)
        self._append(name, batch)

    def close(self, output: str) -> None:
        for name, writer in self._writers.items():
            writer.close()
            self._files[name].close()
        self.update(samples=sum(map(len, self._kept["samples"])))
        self._save_manifest()
        if output:
            (self.folder / OUTPUT).write_text(self._redact(output))

    def _append(self, name: str, batch: pa.RecordBatch) -> None:
        self._writers[name].write_batch(batch)
        self._files[name].flush()
