"""Record and pack the runs that `tests/test_replay.py` judges again.

    python benchmarks/corpus.py record FOLDER PYTHON   with the leakcheck that PYTHON has
    python benchmarks/corpus.py pack FOLDER ARCHIVE    also for the folder that kinds.py leaves

Recorded runs last for their whole budget, so that any rule for stopping can be tried on them.
"""

import io
import json
import re
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cases
import healthy
import kinds
import pyarrow as pa

WHOLE_BUDGET = ("--budget", "20s", "--duration", "19s")
AT_A_TIME = 3
PASSES = ("stable", "cache", "saturation")


def workloads():
    for name in kinds.GROUPS["functions"] + kinds.GROUPS["services"]:
        arguments, truth = kinds.arguments_and_truth(name)
        if "knee" not in truth:
            yield name.replace("/", "-"), arguments, truth["verdicts"]
    for name in healthy.JOBS[::3]:
        yield f"healthy-{name}", [f"{healthy.__file__}:{name}"], PASSES
    for variant in cases.variants(cases.HERE / "cases", ""):
        python = cases.interpreter_for("leakcheck", variant)
        verdicts = ("leak",) if variant["truth"] == "leak" else PASSES
        yield variant["name"], [f"{variant['workload']}:job", "--python", python], verdicts


def record(folder, python):
    def one(workload):
        name, arguments, verdicts = workload
        truth = {"verdicts": verdicts}
        result = kinds.record(Path(folder, name), [*WHOLE_BUDGET, *arguments], truth, python)
        print(f"{name:44}{result['verdict']!s:14}{verdicts}\n", end="", flush=True)

    with ThreadPoolExecutor(AT_A_TIME) as pool:
        list(pool.map(one, workloads()))


def _as_one_batch(path):
    table, stream = pa.ipc.open_stream(path).read_all().combine_chunks(), io.BytesIO()
    with pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write_table(table)
    return stream.getvalue()


def _without_folders(value):
    """Where the files were on the machine that recorded it is no part of a run."""
    if isinstance(value, dict):
        return {_without_folders(key): _without_folders(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_without_folders(each) for each in value]
    if isinstance(value, str):
        return re.sub(r"(?<![\w:/\]])(?:file:/*)?/(?:[\w.-]+/)+", "", value)
    return value


def pack(folder, archive):
    """Without the trace and the jobs, which no verdict reads."""
    with tarfile.open(archive, "w:xz") as packed:
        for run in sorted(path.parent for path in Path(folder).glob("*/answer.json")):
            manifest = json.loads((run / "manifest.json").read_text()) | {"repeat": ""}
            files = {
                "answer.json": (run / "answer.json").read_bytes(),
                "manifest.json": json.dumps(_without_folders(manifest)).encode(),
                **{n: _as_one_batch(run / n) for n in ("samples.arrows", "processes.arrows")},
            }
            for name, data in files.items():
                member = tarfile.TarInfo(f"{run.name}/{name}")
                member.size = len(data)
                packed.addfile(member, io.BytesIO(data))


if __name__ == "__main__":
    {"record": record, "pack": pack}[sys.argv[1]](*sys.argv[2:])
