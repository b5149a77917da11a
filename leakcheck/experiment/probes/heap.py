"""Asks each runtime about its heap and its timers, and records the answers."""

from collections import Counter
from dataclasses import replace
from statistics import fmean

from leakcheck.experiment.recorder import Recorder
from leakcheck.model.evidence import Census, Guard, Holding, TypeGrowth
from leakcheck.runtimes.runtime import CENSUS, ProbeFailed


def _added(one: Holding, other: Holding) -> Holding:
    """The same holder in two workers. Their guards are averaged later."""
    sums = {
        name: getattr(one, name) + getattr(other, name)
        for name in ("bytes", "gained", "entries", "capacity", "fds", "copies")
        if getattr(one, name) is not None and getattr(other, name) is not None
    }
    return replace(one, guards=(*one.guards, *other.guards), **sums)


def _on_the_runs_clock(holding: Holding, began: float) -> Holding:
    by_place: dict[str, list[Guard]] = {}
    for guard in holding.guards:
        by_place.setdefault(guard.place, []).append(guard)
    guards = (
        replace(
            same[0], gap=fmean(g.gap for g in same), seconds=fmean(g.seconds for g in same) - began
        )
        for same in by_place.values()
    )
    return replace(holding, guards=tuple(guards), due=holding.due and holding.due - began)


def _only_for_names(census: Census) -> Census:
    """Once a probe has failed, what it saw before bounds nothing and proves nothing."""
    plain = (
        Holding(
            h.path,
            h.type,
            h.bytes,
            h.gained,
            h.role,
            h.gauge,
            False,
            entries=h.entries,
            chain=h.chain,
        )
        for h in census.holdings
        if not h.lost
    )
    return replace(census, holdings=tuple(plain), rested=False)


def take_census(recorder: Recorder) -> None:
    manifest, target, last = recorder.writer.manifest, recorder.target, recorder.last
    holdings: dict[tuple[str, str], Holding] = {}
    counts, sizes, own, room = (Counter[str]() for _ in range(4))
    lags = []
    try:
        for pid, runtime in list(target.runtimes.items()):
            if CENSUS in runtime.probes and recorder.may_have_grown(pid):
                before = target.source.glance()[0]
                found, role = runtime.census(), target.source.describe(pid)[1]
                room.update({role: max(0, target.source.glance()[0] - before)})
                at_rest = runtime.collects and manifest.mode != "watch"
                for holding in (replace(h, role=role, at_rest=at_rest) for h in found.holdings):
                    known = holdings.get(key := (role, holding.path))
                    holdings[key] = _added(known, holding) if known else holding
                lags += [found.read_at - recorder.began - last.time] if found.read_at else []
                own.update({role: found.own})
                counts.update({each.name: each.count for each in found.types})
                sizes.update({each.name: each.bytes for each in found.types})
    except ProbeFailed as why:
        recorder.failed_probes.add(CENSUS)
        earlier = tuple(_only_for_names(each) for each in manifest.censuses)
        recorder.writer.update(probes=tuple(set(manifest.probes) - {CENSUS}), censuses=earlier)
        recorder.writer.note("no_census", f"The verdict rests on the trend, as {why}.")
        return
    census = Census(
        last.time,
        last.jobs,
        tuple(_on_the_runs_clock(each, recorder.began) for each in holdings.values()),
        tuple(TypeGrowth(name, counts[name], size) for name, size in sizes.items()),
        rested=last.rested,
        draining=last.rested and not last.settled,
        ended=recorder.clock(),
        own=dict(own),
        room=dict(room),
        lag=fmean(lags or [0]),
    )
    recorder.writer.update(censuses=(*manifest.censuses, census))


def ask_timers(recorder: Recorder) -> None:
    """A timer counts only when it is first seen, since each job may set one like it."""
    found: dict[str, float] = {}
    for runtime in list(recorder.target.runtimes):
        for name, due in runtime.timers():
            if (due := due - recorder.began) < recorder.profile.budget:
                found[name] = max(due, found.get(name, 0))
    known = recorder.writer.manifest.timers
    recorder.writer.update(timers=found | known, timers_asked=recorder.last.time)
