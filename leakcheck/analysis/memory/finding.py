"""From the verdicts on a target's gauges, and the heap's evidence, to its one memory finding."""

import functools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from leakcheck.analysis.memory.policy import (
    COUNTED,
    FINEST_RATE,
    FULL,
    MATERIAL,
    MOSTLY,
    ORDINARY_SWING,
    SAME_PACE,
    SIGMAS,
    SPILL,
    Policy,
)
from leakcheck.analysis.memory.terms import Term
from leakcheck.analysis.memory.verdict import GaugeVerdict
from leakcheck.model import fingerprint
from leakcheck.model.evidence import Nature, Owner
from leakcheck.model.findings import Cache, Curve, Leak, Memory, Rate, Saturation, Verdict
from leakcheck.model.reasons import Reason, Why, because
from leakcheck.model.units import HOUR, LeakRate


@dataclass(frozen=True)
class Evidence:
    """What is known beside the readings that were judged."""

    owners: tuple[Owner, ...] = ()
    resident: GaugeVerdict | None = None  # all of the memory that counts against the limit
    jobs_per_second: float | None = None  # under load; production has no pauses for readings
    doubts: tuple[Reason, ...] = ()  # that stand in the way of any pass
    headroom: dict[str, float] = field(default_factory=dict)  # to each limit


def _total(rates: Iterable[Rate]) -> Rate:
    return functools.reduce(operator.add, rates)


def _rate(judged: GaugeVerdict, amount: float, evidence: Evidence) -> Rate:
    jobs, seconds = judged.extent("jobs"), judged.extent("time")
    amount = max(0.0, amount) * judged.readings.copies
    if jobs and evidence.jobs_per_second and judged.driver != "time":
        seconds = jobs / evidence.jobs_per_second
    return Rate(amount / jobs if jobs else None, amount / seconds * HOUR if seconds else None)


def _rates(verdicts: Sequence[GaugeVerdict], evidence: Evidence) -> list[Rate]:
    """The rate, and the two ends of its interval."""
    each = [
        [_rate(v, amount, evidence) for amount in (v.growth.amount, *v.growth.interval)]
        for v in verdicts
        if v.growth
    ]
    return [_total(column) for column in zip(*each, strict=True)]


def owners_rate(owner: Owner, evidence: Evidence, timed: bool = False) -> Rate:
    per_job, pace = owner.bytes_per_job, evidence.jobs_per_second
    timed |= owner.latest.timer_adds
    per_second = per_job * pace if per_job and pace and not timed else owner.bytes_per_second
    return Rate(per_job, per_second * HOUR)


def _is_sharp(judged: GaugeVerdict) -> bool:
    growth = judged.growth
    return bool(growth and judged.rising and np.ptp(growth.interval) < SAME_PACE * growth.amount)


def _rise(judged: GaugeVerdict, over: GaugeVerdict) -> float:
    assert over.growth
    ends = over.readings.clock[over.growth.window[[0, -1]]]
    return float(np.diff(np.interp(ends, judged.readings.clock, judged.readings.values))[0])


def _is_a_line(judged: GaugeVerdict) -> bool:
    """A probe touches pages too, which can bend the end of a curve into any slope."""
    if not (judged.growth and _is_sharp(judged)):
        return False
    return abs(_rise(judged, judged) / judged.growth.amount - 1) < SAME_PACE


def _suspects(evidence: Evidence) -> list[Owner]:
    return [each for each in evidence.owners if each.nature == Nature.UNEXPLAINED and each.grows]


def _blamed(proved: Sequence[Owner], evidence: Evidence) -> tuple[Owner, ...]:
    """Beside a leak that is proved, a holder with a guard has the benefit of the doubt."""
    others = (each for each in _suspects(evidence) if not (proved and each.latest.guards))
    ranked = sorted((*proved, *others), key=lambda owner: -owner.bytes_per_second)
    least = FULL * ranked[0].bytes_per_second if ranked else 0
    return tuple(each for each in ranked if each.nature.leaks or each.bytes_per_second >= least)


def _shows_more(
    curves: Sequence[GaugeVerdict], owned: Rate, lost: bool, evidence: Evidence
) -> bool:
    """Whether the curves know better than the censuses. A short one also has a warm-up in it."""
    if not curves:
        return False
    rate, low, _ = _rates(curves, evidence)
    leeway = _rate(curves[0], COUNTED.leeway, evidence)
    # Stale pointers can hide some of what is lost from a scan, and not from the curve.
    trusted = all(map(_is_sharp, curves)) or (lost and low.value > owned.value)
    return trusted and abs(rate.value - owned.value) > leeway.value


def _memory_rates(
    rising: Sequence[GaugeVerdict], proved: Sequence[Owner], evidence: Evidence
) -> list[Rate]:
    memory = [v for v in rising if v.readings.gauge.resource == "memory"]
    in_use, resident = [v for v in memory if v.readings.gauge.in_use], evidence.resident
    # The curve has more readings than the censuses, but a noisy neighbour can spoil it.
    blamed = _blamed(proved, evidence)
    others = [o for o in evidence.owners if o.nature == Nature.UNEXPLAINED and o not in blamed]
    least = SAME_PACE * _rates(in_use, evidence)[0].value if in_use else 0
    beside_a_cache = any(
        o.latest.entries and owners_rate(o, evidence).value > least for o in others
    )
    if proved:
        owned = _total(owners_rate(owner, evidence) for owner in blamed)
        if beside_a_cache or not _shows_more(in_use, owned, proved[0].latest.lost, evidence):
            return [owned, owned.times(1 - SAME_PACE), owned.times(1 + SAME_PACE)]
    # What reaches the limit is what is resident, and an allocation need not be.
    if resident and in_use and _is_a_line(resident):
        share = sum(_rise(each, resident) for each in in_use) / _rise(resident, resident)
        in_use = in_use if abs(share - 1) < SAME_PACE else [resident]
    return _rates(in_use or memory[:1] or [*filter(None, [resident])], evidence) or [Rate(0, 0)] * 3


def _parts(leak: Leak, evidence: Evidence, policy: Policy) -> tuple[tuple[str, Rate], ...]:
    """Its holders stand for it where they have most of it."""
    timed, sites = leak.driver == "time", policy.sites
    owned = [(o.latest, owners_rate(o, evidence, timed)) for o in leak.owners]
    if leak.resource == "memory" and sum(r.value for _, r in owned) > MOSTLY * leak.bytes.value:
        return tuple((fingerprint.of_holding(holding, sites), rate) for holding, rate in owned)
    return ((fingerprint.of_gauge(leak.gauge, sites), leak.amount),)


def with_the_known(evidence: Evidence, policy: Policy) -> Evidence:
    """An accepted leak is set aside as a cache is, so that the rest is still judged."""

    def is_known(owner: Owner) -> bool:
        limit = policy.accepts(fingerprint.of_holding(owner.latest, policy.sites))
        return bool(limit and not _exceeds(owners_rate(owner, evidence), limit, 1))

    owners = (
        replace(each, nature=Nature.KNOWN)
        if not each.nature.is_explained and is_known(each)
        else each
        for each in evidence.owners
    )
    return replace(evidence, owners=tuple(owners))


def _exceeds(rate: Rate, limit: LeakRate, margin: float) -> bool:
    return ((rate.per_job if limit.per == "job" else rate.per_hour) or 0) > limit.bytes * margin


def _leak(
    rising: Sequence[GaugeVerdict], proved: Sequence[Owner], evidence: Evidence, policy: Policy
) -> Leak:
    of_handles = bool(rising) and rising[0].readings.gauge.resource != "memory"
    rate, low, high = _memory_rates(rising, () if of_handles else proved, evidence)
    leak = Leak("memory", "live", rate, rate, (low, high))
    paces = {"memory": rate}
    if rising:
        first, gauge = rising[0], rising[0].readings.gauge
        for judged in rising:
            paces[judged.readings.gauge.column] = _rates([judged], evidence)[0]
        if gauge.column == "virtual":
            del paces["memory"]
        jobs = first.readings.jobs
        leak = replace(
            leak,
            resource=gauge.resource,
            gauge=gauge.column,
            amount=rate if gauge.resource == "memory" else paces[gauge.column],
            driver=first.driver,
            since_job=None if jobs is None or not first.growth else jobs[first.growth.window[0]],
            recycled=first.restarts and first.readings.settled,
        )
    times_left = [
        max(0.0, evidence.headroom[name]) / pace.per_hour * HOUR
        for name, pace in paces.items()
        if pace.per_hour and name in evidence.headroom and not leak.recycled
    ]
    leak = replace(
        leak,
        seconds_to_limit=min(times_left, default=None),
        evidence=("lost" if proved[0].latest.lost else "held") if proved else "trend",
        owners=_blamed(proved, evidence),
    )
    return replace(leak, parts=_parts(leak, evidence, policy))


def _proved(evidence: Evidence, policy: Policy, under_the_bound: bool) -> list[Owner]:
    """A documented bound may be that of a holder whose limit the census did not find."""
    owners = [o for o in evidence.owners if o.nature.leaks]
    owners = [o for o in owners if o.nature == Nature.LOST or not under_the_bound]
    if owners and (limit := policy.max_leak):
        rate = _total(owners_rate(owner, evidence) for owner in owners)
        return owners if _exceeds(rate, limit, 1 + SAME_PACE) else []
    return owners


def _cache(verdicts: Sequence[GaugeVerdict], evidence: Evidence, policy: Policy) -> Cache | None:
    stays = top = 0.0
    for judged in (v for v in verdicts if v.readings.gauge.may_be_cache and v.growth):
        readings, material = judged.readings, judged.readings.gauge.leeway
        late = readings.values[judged.life.floor[len(judged.life.floor) // 2] :]
        # A cache's ceiling is the top of its saw, which only settled readings show.
        highest = max(judged.kept, late.max() - readings.values[0] if readings.settled else 0)
        workers = 0 if readings.load is None or not readings.settled else readings.load.max()
        if highest > material * (1 + workers / 32) or not readings.settled:
            stays += max(
                judged.kept, np.median(late) - readings.values[0] if readings.settled else 0
            )
            top += highest
    bounded = tuple(owner for owner in evidence.owners if owner.ceiling)
    ceilings = sum(max(0, (o.ceiling or 0) - min(o.weights.values())) for o in bounded)
    bound = policy.cache_bound
    fds = sum(o.latest.fds * (o.ceiling or 0) / max(1, o.latest.bytes) for o in bounded)
    if stays + ceilings < min(MATERIAL, bound or MATERIAL) and top <= (bound or np.inf) and not fds:
        return None
    to_come = sum((o.ceiling or 0) - max(o.weights.values()) for o in bounded)
    largest = tuple(sorted(bounded, key=lambda owner: -(owner.ceiling or 0)))
    return Cache(int(top + ceilings), bound, to_come > SPILL * ceilings, largest, int(fds))


def _saturation(judged: GaugeVerdict) -> Saturation | None:
    load, growth = judged.readings.load, judged.growth
    if load is None or not growth or judged.readings.settled:
        return None
    by_load = growth.parts[Term.LOAD]
    swing = by_load[load[growth.window].argmax()] - by_load[load[growth.window].argmin()]
    if swing <= max(ORDINARY_SWING, SIGMAS * growth.scatter):
        return None
    each = swing / np.ptp(load[growth.window])
    return Saturation("load", int(each * np.ptp(load)), round(load.max()), each, None)


def curve(judged: GaugeVerdict) -> Curve:
    readings, floor = judged.readings, judged.life.floor
    fitted = np.full(len(floor), np.nan)
    if judged.growth:
        fitted[-len(judged.growth.window) :] = judged.growth.fitted
    return Curve(readings, floor, fitted)


def _resolution(verdicts: Iterable[GaugeVerdict], evidence: Evidence, policy: Policy) -> Rate:
    rates = [
        _rate(v, v.hidden, evidence) for v in verdicts if v.readings.gauge.resource == "memory"
    ]
    coarsest = max(rates, key=lambda rate: rate.value)
    fine = coarsest.per_job and coarsest.per_job < FINEST_RATE and not policy.max_leak
    return coarsest.times(FINEST_RATE / coarsest.value) if fine else coarsest


def _passing(verdicts: Sequence[GaugeVerdict], evidence: Evidence, policy: Policy) -> Memory:
    in_use = [v for v in verdicts if v.readings.gauge.in_use]
    leading = max(in_use, key=lambda v: (v.rising, v.readings.gauge.may_be_cache, v.kept))
    tolerated = [v for v in verdicts if v.rising]
    known = [owner for owner in evidence.owners if owner.nature == Nature.KNOWN and owner.grows]
    cache = None if tolerated else _cache(verdicts, evidence, policy)
    saturation = _saturation(leading)
    bounded = any(owner.ceiling for owner in evidence.owners) and cache
    return Memory(
        Verdict.CACHE if cache else Verdict.SATURATION if saturation else Verdict.STABLE,
        (because(Why.KNOWN if known else Why.ALL_BOUNDED),)
        if known or bounded
        else leading.reasons,
        tolerated=_leak(tolerated, known, evidence, policy) if tolerated or known else None,
        cache=cache,
        saturation=saturation,
        resolution=_resolution(in_use, evidence, policy),
        rss_resolution=_resolution(
            (v for v in verdicts if v.readings.gauge.column != "virtual"), evidence, policy
        ),
        curves=(curve(leading),),
    )


def conclude(verdicts: Sequence[GaugeVerdict], evidence: Evidence, policy: Policy) -> Memory:
    """The worst wins. Verdicts come in the order of their gauges, causes before effects."""
    deciding = [v for v in verdicts if v.decides] or list(verdicts)
    leaking = [v for v in deciding if v.verdict == Verdict.LEAK]
    rising = leaking or [v for v in deciding if v.rising and not v.passes]
    grown = sum(
        v.readings.values.max() - v.readings.values[0]
        for v in deciding
        if v.readings.gauge.may_be_cache
    )
    covered = bool(policy.cache_bound and grown <= policy.cache_bound and not policy.at_limit)
    proved = [each for each in _proved(evidence, policy, covered) if each.latest.at_rest or leaking]
    proved = proved if policy.final else [each for each in proved if each.latest.at_rest]
    shown = (
        rising
        or [v for v in verdicts if proved and v.readings.gauge.column == proved[0].latest.gauge]
        or [v for v in deciding if not v.passes]
        or [v for v in deciding if v.readings.gauge.may_be_cache]
    )[0]
    reasons = [reason for judged in leaking[:1] for reason in judged.reasons]
    found = Memory(
        Verdict.INCONCLUSIVE, (), rising=bool(rising), decides=shown.decides, curves=(curve(shown),)
    )
    if leaking or proved:
        if not proved and covered and leaking[0].readings.gauge.resource == "memory":
            return replace(
                found, reasons=(*reasons, because(Why.UNDER_THE_BOUND, bound=policy.cache_bound))
            )
        if not (proved or policy.final):
            return replace(found, reasons=(*reasons, because(Why.CUT_SHORT)))
        counted = leaking or [v for v in rising if v.readings.gauge.column == "live" and v.growth]
        if leaking and leaking[0].readings.gauge.resource != "memory":
            # What a handle brings with it is excused in other gauges, and is a part of its cost.
            brought = (v for v in deciding if v.readings.gauge.may_be_cache and v not in leaking)
            counted = leaking + [v for v in brought if v.growth and v.growth.interval[0] > 0]
        leak = _leak(counted, proved, evidence, policy)
        reasons += [because(Why[leak.evidence.upper()])] if proved else []
        reasons += [because(Why.FOLLOWS_THE_CLOCK)] * (leak.driver == "time")
        return replace(found, verdict=Verdict.LEAK, reasons=tuple(reasons), leak=leak, rising=True)
    if not shown.passes:
        return replace(found, reasons=(*shown.reasons, *evidence.doubts))
    suspects = [owner for owner in _suspects(evidence) if owner.lately and owner.latest.at_rest]
    if doubts := (
        *evidence.doubts,
        *(
            because(Why.STILL_GROWS, path=o.latest.path)
            for o in suspects[:1]
            if not policy.max_leak
        ),
    ):
        return replace(found, reasons=doubts, rising=bool(suspects))
    return _passing(deciding, evidence, policy)
