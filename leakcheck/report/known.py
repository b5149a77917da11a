"""The lines that accept a leak as known."""

import math

from leakcheck.model.findings import Leak, Rate
from leakcheck.model.units import format_number

MARGIN = 2  # a short run's rate moves with where a table's doublings fall


def _accepted(rate: Rate, leak: Leak) -> str:
    timed = rate.per_job is None or leak.driver == "time"
    amount = MARGIN * ((rate.per_hour if timed else rate.per_job) or 0)
    number = math.ceil(amount) if amount > 1 else format_number(amount)
    return f"{number}{'B' * (leak.resource == 'memory')}/{'h' if timed else 'job'}"


def lines_to_accept(leak: Leak, table: str = "known_leak") -> str:
    return "\n".join(
        f'[[{table}]]\nfingerprint = "{name}"\nrate = "{_accepted(rate, leak)}"\n'
        'reason = "say why it may stay"'
        for name, rate in leak.parts
    )
