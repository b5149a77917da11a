import pyarrow as pa
from pyarrow import parquet

ROWS = 100_000
sink = pa.BufferOutputStream()
trips = {"id": range(ROWS), "driver": [f"driver-{n * 7919 % 50_000}" for n in range(ROWS)]}
parquet.write_table(pa.table(trips), sink, row_group_size=ROWS // 4)
FILE = sink.getvalue()


def job() -> None:
    parquet.read_table(pa.BufferReader(FILE))
