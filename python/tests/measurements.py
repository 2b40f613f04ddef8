"""Random measurements that make a server use each of its encodings: runs, gaps, steps of any size, changes of type."""

import random
import struct

from bson import Binary, Code, DatetimeMS, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp

MISSING = object()
START = 1_767_225_600_000


def wrapped(number, bits):
    half = 1 << (bits - 1)
    return (number + half) % (2 * half) - half


def integers(rng, bits):
    """A walk whose steps have one size, and often end in many zero bits."""
    number = rng.choice([0, rng.getrandbits(bits), (1 << (bits - 1)) - 1])
    shift = rng.choice([0, 0, rng.randrange(bits)])
    size = rng.randrange(1, bits) if rng.random() < 0.3 else rng.randrange(1, 14)
    pace = rng.choice([0, 0, 1000])
    while True:
        yield wrapped(number, bits)
        number += pace + (rng.randrange(-(1 << size), 1 << size) << shift)


def doubles(rng):
    places = rng.choice([0, 1, 2, 4, 8, 3, None, "any"])
    number = rng.uniform(-1, 1) * 10 ** rng.randrange(12)
    while True:
        number += rng.gauss(0, 3)
        own = rng.choice([0, 1, 2, 4, 8, None]) if places == "any" else places
        if rng.random() < 0.02:
            yield rng.choice([0.0, -0.0, float("inf"), float("-inf"), float("nan"), 5e-324, 1.7e308, 2.0**63])
        else:
            yield number if own is None else round(number, own)


def texts(rng):
    stem = "".join(rng.choices("abé\0😀z", k=rng.choice([0, 0, 1, 4, 12, 15, 30])))
    while True:
        yield rng.choice([stem, stem, stem, ""]) + "".join(rng.choices("ab\0é9", k=rng.randrange(3)))


def binaries(rng):
    size = rng.choice([0, 1, 5, 8, 12, 16, 17, 40])
    subtype = rng.choice([0, 0, 2, 128, *[3, 4] * (size == 16)])
    for number in integers(rng, 128):
        yield Binary((number % (1 << 128)).to_bytes(40, "little")[:size], subtype)


def object_ids(rng):
    machine = rng.randbytes(5)
    for seconds, counter in zip(integers(rng, 32), integers(rng, 24), strict=True):
        machine = rng.randbytes(5) if rng.random() < 0.02 else machine
        yield ObjectId(struct.pack(">i", seconds) + machine + struct.pack(">i", counter)[1:])


def decimals(rng):
    exponent = rng.randrange(-8, 3)
    for number in integers(rng, rng.choice([20, 100])):
        yield Decimal128(rng.choice(["NaN", "-Infinity", "-0"]) if rng.random() < 0.02 else f"{number}E{exponent}")


def oddities(rng):
    odd = [None, MinKey(), MaxKey(), Regex("a+", "i"), Regex("b"), {}, [], [[]], {"a": {}}]
    while True:
        yield rng.choice(odd)


def objects(rng, depth):
    fields = {name: values(rng, depth + 1) for name in rng.sample("abcde", rng.randrange(1, 4))}
    while True:
        if rng.random() < 0.01:
            fields = dict(reversed(fields.items()))
        yield {name: value for name, own in fields.items() if (value := next(own)) is not MISSING}


def arrays(rng, depth):
    items = [values(rng, depth + 1) for _ in range(rng.randrange(1, 4))]
    while True:
        yield [value for own in items if (value := next(own)) is not MISSING]


def of_one_kind(rng, depth):
    kinds = [
        lambda: integers(rng, 32),
        lambda: map(Int64, integers(rng, 64)),
        lambda: doubles(rng),
        lambda: map(DatetimeMS, integers(rng, 64)),
        lambda: (Timestamp(*divmod(number % (1 << 64) or 1, 1 << 32)) for number in integers(rng, 64)),
        lambda: (number % 2 == 0 for number in integers(rng, 32)),
        lambda: texts(rng),
        lambda: map(Code, texts(rng)),
        lambda: binaries(rng),
        lambda: object_ids(rng),
        lambda: decimals(rng),
        lambda: oddities(rng),
    ]
    nested = [lambda: objects(rng, depth), lambda: arrays(rng, depth)] * (3 - depth)
    return rng.choice(kinds + nested)()


def values(rng, depth=0):
    kind = of_one_kind(rng, depth)
    gaps, changes, runs = (rng.choice([0, 0, 0.005, 0.1]) for _ in range(3))
    while True:
        if rng.random() < changes:
            kind = of_one_kind(rng, depth)
        value = MISSING if rng.random() < gaps else next(kind)
        yield from [value] * (rng.choice([2, 9, 130, 400]) if rng.random() < runs else 1)


def measurements(seed, count):
    """Each has the time `at`, most have the meta field `device`, and some come late."""
    rng = random.Random(seed)
    devices = rng.choice([["a"], ["a", "b", 7, None, MISSING], [{"site": 1, "tags": ["x"]}, {"site": 2}, [1, 2]]])
    fields = {f"f{number}": values(rng) for number in range(8)}
    time = rng.choice([START, START, -100_000])
    step = rng.choice([0, 1, 1000, 5000])
    jitter = rng.choice([0, 0, 3, 100_000])
    for number in range(count):
        time += step
        whole = {"_id": number, "at": DatetimeMS(time + rng.randint(0, jitter)), "device": rng.choice(devices)}
        whole |= {name: next(own) for name, own in fields.items()}
        yield {name: value for name, value in whole.items() if value is not MISSING}
