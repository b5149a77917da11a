import itertools
import string

from tokenizers import Tokenizer
from tokenizers.models import BPE

PIECES = [*string.ascii_lowercase, *string.digits, " ", "th", "the", "in", "er"]
MERGES = [("t", "h"), ("th", "e"), ("i", "n"), ("e", "r")]
# With no pre-tokenizer, as in Llama's, a whole text is one word and so one entry of the cache.
tokenizer = Tokenizer(BPE({piece: n for n, piece in enumerate(PIECES)}, MERGES))
TEXT = "the printer in the corner is out of paper again " * 8
numbers = itertools.count()


def job() -> None:
    tokenizer.encode(f"ticket {next(numbers):09d} {TEXT}")
