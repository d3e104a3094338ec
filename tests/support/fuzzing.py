"""Seeded damage to files and text. TURNCOAT_FUZZ=50 runs fifty times as many trials."""

import functools
import io
import json
import operator
import os
import random
import re

import numpy as np
import safetensors.torch
import torch

EFFORT = int(os.environ.get("TURNCOAT_FUZZ", "1"))
ODD_NUMBERS = [0, -1, 1, 2, 7, 0.5, 10**9, 10**30, -(10**30), 1e300, float("nan"), float("inf")]
ODD_VALUES = [*ODD_NUMBERS, None, True, "", "NaN", "é\0[/b]", "$\\x{$", [], [[]], [0, 0], {}]
ODD_WORDS = [*"0129-,:=.[]{}\"'#\n\t é٣²–\0", "1e9", "nan", "-1", "9" * 30, "9" * 5000, "any"]


def trials(count):
    """A generator of its own for each trial, so that a failure can be repeated alone."""
    return map(random.Random, range(count * EFFORT))


def damage_bytes(rng, content):
    content = bytearray(content)
    # Headers and a zip's index lie at the ends.
    place = min(int(rng.expovariate(1 / 200)), len(content) - 1) * rng.choice([1, -1])
    place = rng.choice([place, rng.randrange(len(content))])
    if rng.random() < 0.2:
        return bytes(content[:place])
    content[place] = rng.choice([rng.randrange(256), content[place] ^ 1 << rng.randrange(8)])
    return bytes(content)


def damage_text(rng, text):
    words = re.findall(r"\w+|\W", text)
    for _ in range(rng.randint(1, 2)):
        place = rng.randrange(len(words))
        words[place] = rng.choice(["", rng.choice(words), rng.choice(ODD_WORDS)])
    return "".join(words)


def damage_json(rng, content):
    """Valid JSON with one value changed, dropped or repeated."""
    document = json.loads(content)
    *route, key = rng.choice(rng.choice(list(_routes_by_field(content).values())))
    parent = functools.reduce(operator.getitem, route, document)
    value, draw = parent[key], rng.random()
    if draw < 0.15:
        del parent[key]
    elif isinstance(value, list) and draw < 0.8:
        parent[key] = rng.choice([value * 2, value[1:], value[::-1], []])
    elif isinstance(value, bool):
        parent[key] = not value
    else:
        parent[key] = rng.choice(ODD_NUMBERS if type(value) in (int, float) else ODD_VALUES)
    return json.dumps(document).encode()


@functools.cache
def _routes_by_field(content):
    """Grouped, so that a long list is picked no more often than a single field."""
    groups, pending = {}, [((), json.loads(content))]
    for route, value in pending:
        if isinstance(value, dict | list):
            keys = value if isinstance(value, dict) else range(len(value))
            pending += [((*route, key), value[key]) for key in keys]
        if route:
            name = tuple(key if isinstance(key, str) else 0 for key in route[-2:])
            groups.setdefault(name, []).append(route)
    return groups


def damage_tensors(rng, content):
    tensors = safetensors.torch.load(content)
    name = rng.choice(sorted(tensors))
    tensor = tensors.pop(name)
    kinds = [torch.bool, torch.int64, torch.bfloat16, torch.float64, torch.float8_e4m3fn]
    changes = [tensor.to(rng.choice(kinds)), tensor[None], torch.tensor(1.0), tensor.flatten()[1:]]
    changes += [tensor * float("nan"), -tensor.double(), torch.zeros(0), torch.zeros(0, 8)]
    if rng.random() < 0.9:
        tensors[name + rng.choice(["", "", "", ".x"])] = rng.choice(changes).clone()
    return safetensors.torch.save(tensors)


def damage_arrays(rng, content):
    arrays = dict(np.load(io.BytesIO(content)))
    name = rng.choice(sorted(arrays))
    array = arrays.pop(name)
    changes = [array[None], array.T, array.flatten()[1:], np.zeros(0), np.array("x")]
    if array.dtype.kind != "U":
        spotted = array.astype(float)
        spotted.flat[rng.randrange(array.size)] = rng.choice(ODD_NUMBERS)
        kind = rng.choice([bool, "u1", ">f2", "c8", "U2", "S2", "m8[s]", object, [("x", "f4")]])
        changes += [spotted, spotted, array.astype(kind), array.astype(kind)]
    if rng.random() < 0.9:
        arrays[name] = rng.choice(changes)
    np.savez(stream := io.BytesIO(), **arrays)
    return stream.getvalue()
