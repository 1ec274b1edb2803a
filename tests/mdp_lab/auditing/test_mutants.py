"""Random edits of GAE's source, judged by the audit and by exact arithmetic on the forward definition."""

import ast
import itertools
import random

import numpy as np
import pytest

import mdp_lab as ml
from tests.support.gae_variants import by_definition

pytestmark = pytest.mark.usefixtures("brief_audits")

SOURCE = """
def gae(rewards, values, next_values, terminated, truncated, gamma, lam):
    terminated, truncated = terminated.astype(float), truncated.astype(float)
    advantages, carried = np.zeros(rewards.shape), 0.0
    for t in reversed(range(len(rewards))):
        alive = 1 - terminated[t]
        goes_on = alive * (1 - truncated[t]) * (1 - terminated[t])
        delta = rewards[t] + gamma * alive * next_values[t] - values[t]
        carried = delta + gamma * lam * goes_on * carried
        advantages[t] = carried
    return advantages
"""
FAMILIES = [
    ["rewards", "values", "next_values"],
    ["terminated", "truncated"],
    ["gamma", "lam"],
    ["alive", "goes_on"],
    ["delta", "carried"],
]


def mutate(node, rng):
    if isinstance(node, ast.BinOp):
        choice = rng.randrange(4)
        if choice == 0:
            node.op = rng.choice([ast.Add, ast.Sub, ast.Mult])()
        elif choice == 1:
            node.left, node.right = node.right, node.left
        elif choice == 2:
            node.left, node.op, node.right = rng.choice([node.left, node.right]), ast.Mult(), ast.Constant(1)
        else:
            node.right = ast.BinOp(node.right, ast.Mult(), node.right)  # Harmless on a mask.
    elif isinstance(node, ast.Subscript):
        node.slice = (
            ast.parse(rng.choice(["t - 1", "min(t + 1, len(rewards) - 1)", "t - len(rewards)"])).body[0].value
        )
    elif isinstance(node, ast.Constant):
        node.value = rng.choice([0, 1.0, 2, 0.999])
    else:
        node.id = rng.choice(next(family for family in FAMILIES if node.id in family))


def mutant(rng):
    tree = ast.parse(SOURCE)
    sites = [
        node
        for statement in tree.body[0].body[2].body
        for node in ast.walk(statement.value)
        if isinstance(node, ast.BinOp | ast.Subscript | ast.Constant)
        or any(getattr(node, "id", None) in family for family in FAMILIES)
    ]
    for node in rng.sample(sites, rng.choice([1, 1, 2, 3])):
        mutate(node, rng)
    source, scope = ast.unparse(ast.fix_missing_locations(tree)), {"np": np}
    exec(source, scope)
    return source, scope["gae"]


def is_equivalent(fn):
    """On every pattern of flags over three steps. Two polynomials that agree at random points are equal."""
    rng = np.random.default_rng(99)
    for endings in map(np.array, itertools.product(range(4), repeat=3)):
        rewards, values, next_values = rng.normal(size=(3, 3))
        next_values[:-1] = np.where(endings[:-1] > 0, next_values[:-1], values[1:])
        inputs = rewards, values, next_values, endings % 2 == 1, endings > 1, *rng.uniform(0.3, 0.9, 2)
        try:
            if not np.allclose(fn(*inputs), by_definition(*inputs), rtol=0, atol=1e-12):
                return False
        except NameError:
            return False
    return True


def judge(count, seed):
    rng, equivalent = random.Random(seed), 0
    for _ in range(count):
        source, fn = mutant(rng)
        truth, report = is_equivalent(fn), ml.audit(fn)
        assert report.ok == truth, f"{source}\n{report}"
        equivalent += truth
    return equivalent


def test_no_wrong_mutant_passes_and_no_equivalent_one_is_accused():
    assert 5 <= judge(40, seed=0) <= 35
