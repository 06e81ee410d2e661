"""Small programs for the tests, and a brute-force checker that shares no code with the product."""

from itertools import pairwise

from hypothesis import strategies as st

from npu_ops.core.steps import Access, Allocation, Program, Site, Step

UB = (Allocation("ub", "UB", 4096),)


def op(pipe, reads=(), writes=(), **fields):
    """A step on byte ranges of one flat buffer."""
    accesses = tuple(
        Access(mode, "ub", stop - start, offset=start)
        for mode, spans in (("read", reads), ("write", writes))
        for start, stop in spans
    )
    return Step(pipe, 0, "op", accesses, **fields)


def program_of(*steps):
    """Each step is a line of its own."""
    lines = (step._replace(label=str(i), site=Site("op.cpp", i)) for i, step in enumerate(steps))
    return Program(UB, tuple(lines))


def two_rounds_of_add():
    x, y, z = (0, 100), (100, 200), (200, 300)
    one = [op("MTE2", [], [x]), op("MTE2", [], [y]), op("V", [x, y], [z]), op("MTE3", [z])]
    return program_of(*one, *one)


def random_programs(pipes=("MTE2", "V", "MTE3", "S", "M"), most=14):
    spans = st.builds(lambda at, size: (at, at + size), st.integers(0, 9), st.integers(1, 3))
    few = st.lists(spans, max_size=2)
    steps = st.lists(st.builds(op, st.sampled_from(pipes), few, few), min_size=2, max_size=most)
    return steps.map(lambda steps: program_of(*steps))


def event_graph(program, vector_in_order):
    """For each event, the events that must come before it. Sets and waits are events too."""
    before, issued, ended, sets, waits, gate = {}, {}, {}, {}, {}, []

    def issue(pipe, event, *needs):
        before[event] = {*needs, *issued.get(pipe, []), *gate}
        issued[pipe] = [event]

    for i, step in enumerate(program.steps):
        mine = ended.setdefault(step.pipe, [])
        for flag in step.waits:
            waits[flag] = waits.get(flag, 0) + 1
            issue(step.pipe, ("wait", flag, waits[flag]), ("set", flag, waits[flag]))
        if step.pipe == "S" and step.waits:
            gate = list(issued["S"])
        if step.barrier == "all":
            issue(step.pipe, ("gate", i), *(end for ends in ended.values() for end in ends))
            gate = [("gate", i)]
        serial = step.barrier or step.pipe in ("S", "M") or (step.pipe == "V" and vector_in_order)
        issue(step.pipe, ("start", i), *(mine if serial else ()))
        before["end", i] = {("start", i)}
        mine.append(("end", i))
        for flag in step.sets:  # a set holds nothing up, so it is not issued
            sets[flag] = sets.get(flag, 0) + 1
            before["set", flag, sets[flag]] = set(mine)
    return before


def brute_force(program, vector_in_order=True):
    """The races as (kind, earlier, later), whether it hangs, and the flags that are set twice."""
    before, past = event_graph(program, vector_in_order), {}
    while ready := [e for e in before if e not in past and before[e] <= past.keys()]:
        for event in ready:
            past[event] = before[event].union(*(past[need] for need in before[event]))

    def touched(number, writes):
        accesses = [a for a in program.steps[number].accesses if (a.mode != "read") == writes]
        return [program.address(access) for access in accesses]

    running = [i for i in range(len(program.steps)) if ("start", i) in past]

    def safe(a, b, a_writes):
        ordered = ("end", a) in past["start", b] or ("end", b) in past["start", a]
        return ordered or (program.steps[a].pipe == "S" and not a_writes)

    kinds = {"RAW": (True, False), "WAR": (False, True), "WAW": (True, True)}
    races = {
        (kind, a, b)
        for b in running
        for a in running
        for kind, (a_writes, b_writes) in kinds.items()
        if a < b and not safe(a, b, a_writes)
        for memory, start, stop in touched(a, a_writes)
        for other, first, last in touched(b, b_writes)
        if memory == other and set(range(start, stop)) & set(range(first, last))
    }
    line = [
        (kind, flag, i)
        for i, step in enumerate(program.steps)
        for kind, flags in (("wait", step.waits), ("set", step.sets))
        for flag in flags
    ]
    doubled = {
        flag
        for flag in {flag for _, flag, _ in line}
        for first, second in pairwise(each for each in line if each[1] == flag)
        if first[0] == second[0] == "set" and second[2] in running
    }
    return races, len(running) < len(program.steps), doubled
