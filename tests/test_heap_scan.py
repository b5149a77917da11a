"""What a scan of a real process's heap gives to each holder."""

import json
import subprocess
import sys

import numpy as np
import pytest

from leakcheck.runtimes.cpython.memory import Memory
from leakcheck.runtimes.cpython.scan import Scan
from leakcheck.runtimes.cpython.types import Types
from leakcheck.runtimes.heap_tree import AT_A_TIME, ROOT, HeapTree, nearest, sums

HOLDING = """import collections, ctypes, json, sys
word = lambda address: ctypes.c_void_p.from_address(address).value
entries = (bytes(200) + n.to_bytes(4) for n in range(20_000))
container = {container}
buffer = {buffer}
root = [[[[[[container]]]]], (ctypes.c_void_p * 100)(buffer)]
print(json.dumps([id(root), id(container)]), flush=True)
sys.stdin.read()
"""


def weight_of(container, buffer):
    command = [sys.executable, "-c", HOLDING.format(container=container, buffer=buffer)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        (root, holder), types = json.loads(process.stdout.readline()), Types()
        with Memory(process.pid) as memory:
            tree = HeapTree(Scan(memory, types).blocks([root]), types.names)
    return sums(tree.labels([[holder]]), tree.sizes, 2)[1], tree


@pytest.mark.parametrize(
    ("container", "buffer"),
    [
        ("list(entries)", "word(id(container) + 24)"),
        ("dict.fromkeys(entries)", "word(id(container) + 32)"),
        ("set(entries)", "word(id(container) + 40)"),
        ("collections.deque(entries)", "word(word(word(id(container) + 24) + 520) + 520)"),
    ],
    ids=["list", "dict", "set", "deque"],
)
def test_a_stale_pointer_to_its_buffer_takes_nothing_from_a_container(container, buffer):
    assert weight_of(container, buffer)[0] > 0.99 * 20_000 * 240


def test_a_buffer_that_was_once_an_object_is_not_taken_for_one():
    freed = "(ctypes.c_uint64 * 32)(0x7F00_8000_1000, id(complex))"  # a link, and the old type
    _, tree = weight_of(f"[{freed} for _ in range(1000)]", "0")
    assert tree.totals[0, tree.type_names.index("complex")] < 1000


def test_a_linked_list_that_spans_the_heap_is_climbed_to_its_head():
    """One step at a time, this would outlast the tests' time limit."""
    parents = np.append(np.arange(1, 4 * AT_A_TIME), ROOT).astype(np.int32)
    assert (nearest(parents, parents == ROOT) == len(parents) - 1).all()
