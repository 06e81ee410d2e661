import random

import numpy as np
import pytest

from npu_ops.analysis import races as checker
from npu_ops.analysis.races import contested, races
from npu_ops.core.trace import Buffer, Mode, Role
from tests.pipes.traces import BUFFERS, Script, naive_races

R, W, ATOMIC = Mode.READ, Mode.WRITE, Mode.ATOMIC


def kinds(script, auto_sync=True):
    return [race.kind for race in races(script.trace(), auto_sync)]


@pytest.mark.parametrize(
    ("first", "second", "with_auto_sync", "without"),
    [
        (("V", (W, "a")), ("V", (R, "a")), [], ["RAW"]),
        (("V", (R, "a")), ("V", (W, "a")), [], ["WAR"]),
        (("V", (W, "a")), ("S", (R, "a")), [], ["RAW"]),
        (("S", (W, "a")), ("MTE3", (R, "a")), [], ["RAW"]),
        (("S", (R, "a")), ("MTE2", (W, "a")), [], []),
        (("S", (W, "a")), ("S", (R, "a")), [], []),
        (("MTE2", (W, "a")), ("V", (R, "a")), ["RAW"], ["RAW"]),
        (("MTE2", (W, "a")), ("MTE2", (W, "a")), ["WAW"], ["WAW"]),
        (("MTE3", (W, "y")), ("MTE3", (W, "y")), ["WAW"], ["WAW"]),
        (("MTE3", (ATOMIC, "y")), ("MTE3", (ATOMIC, "y")), [], []),
        (("MTE3", (W, "y")), ("MTE3", (ATOMIC, "y")), ["WAW"], ["WAW"]),
        (("MTE3", (W, "y")), ("S", (R, "y")), [], ["RAW"]),
        (("S", (W, "y")), ("MTE2", (R, "y")), ["RAW"], ["RAW"]),
        (("MTE2", (W, "a", 0, 8, 4, 16)), ("V", (R, "a", 8, 8, 4, 16)), [], []),
        (("MTE2", (W, "a", 0, 8, 4, 16)), ("V", (R, "a", 55, 1)), ["RAW"], ["RAW"]),
        (("MTE2", (W, "a", 0, 96)), ("V", (R, "b")), ["RAW"], ["RAW"]),
    ],
)
def test_two_unordered_steps(first, second, with_auto_sync, without):
    script = Script().work(*first).work(*second)
    assert (kinds(script), kinds(script, False)) == (with_auto_sync, without)


def test_a_wait_on_the_scalar_pipe_holds_back_every_pipe():
    script = Script().work("MTE2", (W, "a")).flag("MTE2", "S").work("V", (R, "a"))
    assert kinds(script, False) == []


def test_automatic_sync_to_the_scalar_pipe_orders_what_follows():
    script = Script().work("MTE2", (W, "a", 0, 32)).work("S", (R, "a", 60, 2)).work("V", (R, "a"))
    assert (kinds(script), kinds(script, False)) == ([], ["RAW"])


def test_cores_share_global_memory_only():
    def both(between=lambda script: script.on(1)):
        script = Script().work("MTE3", (R, "a"), (W, "y"))
        return between(script).work("MTE2", (R, "y", 8, 8), (W, "a"))

    (race,) = races(both().trace())
    assert race == ("RAW", 1, 2, 2056, 2064, 1, True)
    assert not kinds(both(lambda s: s.add(Role.SYNC_CORES).on(1).add(Role.SYNC_CORES)))
    assert not kinds(both(lambda s: s.launch().on(1)))
    assert not kinds(both(lambda s: s.add(Role.SIGNAL, "MTE3").on(1).add(Role.RECEIVE)))
    assert kinds(both(lambda s: s.add(Role.SIGNAL, "V").on(1).add(Role.RECEIVE)))


def test_a_loop_without_flags_gives_one_race_for_each_pair_of_lines(monkeypatch):
    script = Script()
    for _ in range(500):
        script.work("MTE2", (W, "a"), line=1).work("V", (R, "a"), line=2)
    found = races(script.trace())
    assert [(race.kind, race.count) for race in found] == [("RAW", 500), ("WAR", 499), ("WAW", 499)]
    monkeypatch.setattr(checker, "MAX_CONTESTED", 100)
    rows = contested(script.trace())
    assert len(rows) <= 100 and np.bincount(rows[:, 4]).min() > 20 and rows[-1, 1] > 900


def test_many_blocks_and_huge_tensors_cost_no_more_than_their_instructions():
    script = Script((*BUFFERS[:3], Buffer("y", "GM", 2048, 1 << 45)))
    script.work("MTE3", (W, "y", 0, 64), line=0).launch()
    for core in range(5000):
        script.on(core).work("MTE2", (R, "y", 0, 64), (W, "a"), line=1).flag("MTE2", "MTE3")
        script.work("MTE3", (R, "a"), (W, "y", core + 1 << 30, 1 << 30), line=2)
    assert kinds(script) == []
    assert kinds(script.on(5000).work("MTE3", (W, "y", 0, 4))) == ["WAR"]


def test_a_cell_may_have_any_number_of_readers():
    script = Script().work("V", (W, "a"))
    for _ in range(300):
        script.work("V", (R, "a"))
    assert kinds(script.flag("V", "MTE2").work("MTE2", (W, "a"))) == []
    assert races(Script().trace()) == [] and contested(Script().trace()).shape == (0, 5)


def random_script(rng):
    script, cores = Script(), rng.choice([1, 1, 2, 3])
    pipes, up = ["MTE2", "V", "S", "MTE3"], []
    syncing, interleaved = rng.choice([0.2, 0.6, 0.85]), rng.random() < 0.6

    def access(pipe, mode):
        name = rng.choice("ab" if pipe == "V" else "abxy")
        mode = ATOMIC if mode == W and pipe == "MTE3" and rng.random() < 0.4 else mode
        shape = rng.randrange(0, 64, 8), rng.choice([0, 4, 8, 16]), rng.randint(1, 3)
        return mode, name, *shape, rng.choice([0, 4, 16, 24])

    for _ in range(rng.randint(2, 60)):
        if rng.random() < 0.2:
            script.on(rng.randrange(cores) if interleaved else min(script.core + 1, cores - 1))
        pipe, draw = rng.choice(pipes), rng.random()
        if rng.random() > syncing:
            modes = rng.choice([[R], [W]] if pipe == "S" else [[R], [W], [W, R], [R, R, W]])
            line = 4 * rng.randrange(2) + pipes.index(pipe)
            script.work(pipe, *(access(pipe, mode) for mode in modes), line=line)
        elif draw < 0.35:
            up.append((script.core, pipe, rng.choice(pipes), rng.randrange(2)))
            script.set(*up[-1][1:])
        elif draw < 0.7 and (mine := [flag for flag in up if flag[0] == script.core]):
            up.remove(flag := rng.choice(mine))
            script.wait(*flag[1:])
        elif draw < 0.8:
            script.add(rng.choice([Role.BARRIER, Role.BARRIER, Role.BARRIER_ALL]), pipe)
        elif draw < 0.96:
            script.add(rng.choice([Role.SIGNAL, Role.RECEIVE]), pipe, elements=rng.randrange(2))
        elif draw < 0.99:
            for core in rng.sample(range(cores), cores):
                script.on(core).add(Role.SYNC_CORES)
        elif len(script.instructions) > script.launches[-1]:
            script.launch()
            up.clear()
    return script


def agrees_with_the_naive_checker(seed):
    trace, auto_sync = random_script(random.Random(seed)).trace(), bool(seed % 2)
    accesses, steps = trace.accesses, trace.instructions[trace.accesses["instruction"]]

    def key(first, second):
        kind = {(1, 0): "RAW", (0, 1): "WAR", (1, 1): "WAW"}[
            tuple(accesses["mode"][[first, second]] != R)
        ]
        sites = steps["site"][[first, second]].tolist()
        memory = trace.buffers[accesses[second]["buffer"]].memory
        between = steps[first]["core"] != steps[second]["core"]
        return kind, *(sorted(sites) if kind == "WAW" else sites), memory, between

    every, shown = naive_races(trace, auto_sync)
    found, rows = races(trace, auto_sync), contested(trace, auto_sync).tolist()
    assert sorted(key(r.first, r.second) for r in found) == sorted({key(*s[:2]) for s in shown})
    assert {byte for *_, byte in shown} == {byte for *_, byte in every}
    got = {(*row[:2], byte) for row in rows for byte in range(*row[2:4])}
    assert got <= shown and {(key(a, b), byte) for a, b, byte in got} == {
        (key(a, b), byte) for a, b, byte in shown
    }
    for number, race in enumerate(found):
        assert next(row for row in rows if row[4] == number) == [*race[1:5], number]
        seconds = {accesses[b]["instruction"] for a, b, _ in shown if key(a, b) == key(*race[1:3])}
        assert race.count == len(seconds)
        assert (race.kind, race.between_cores) == (key(*race[1:3])[0], key(*race[1:3])[-1])
    return bool(found)


def test_random_traces_agree_with_the_naive_checker():
    racy = sum(agrees_with_the_naive_checker(seed) for seed in range(200))
    assert 50 < racy < 170
