import zlib

import anyio

PAGE = b"<p>quarterly totals</p>" * 20


async def checksum():
    return await anyio.to_thread.run_sync(zlib.crc32, PAGE)


def job() -> None:
    anyio.run(checksum)
