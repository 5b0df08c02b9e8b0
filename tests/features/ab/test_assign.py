import subprocess
import sys
from collections import Counter
from uuid import UUID

import numpy as np
import pytest
from scipy.stats import chisquare, kstest

from nofluke import NoflukeError, assign

USERS = [f"user-{number}" for number in range(4000)]


def test_the_hash_never_changes():
    """Running experiments depend on it. If this fails, the code is wrong, not the test."""
    even = "".join(assign(number, "greeting", ["a", "b"]) for number in range(40))
    uneven = "".join(assign(f"zoë-{number}", "modèle", {"x": 70, "y": 20, "z": 10}) for number in range(40))

    assert even == "ababbbbbaaabbbbbabbbbababaababbaabaababa"
    assert uneven == "xyxxxxxxxxyxzxxxxyxyyxxxxxyxxzxxyxyxyyxz"


def test_it_loads_nothing_but_the_standard_library_and_agrees_across_processes():
    script = """
import sys
before = set(sys.modules)
from nofluke import assign
print(assign("ann", "greeting", list("abcdefgh")))
loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
assert loaded - sys.stdlib_module_names == {"nofluke"} and "asyncio" not in loaded, loaded
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)

    assert printed.stdout.strip() == assign("ann", "greeting", list("abcdefgh"))


def test_arms_get_their_shares():
    arms = Counter(assign(user, "e", {"a": 0.7, "b": 0.2, "c": 0.1, "off": 0}) for user in USERS)

    assert arms["off"] == 0
    assert chisquare([arms["a"], arms["b"], arms["c"]], [2800, 800, 400]).pvalue > 0.01


def test_experiments_are_independent():
    arms = [
        [assign(user, f"test-{number}", ["a", "b"]) == "a" for user in USERS[:1000]] for number in range(20)
    ]

    correlations = np.corrcoef(arms)[np.triu_indices(20, 1)]

    assert kstest(correlations * np.sqrt(1000), "norm").pvalue > 0.01  # As chance alone would have them.


def test_only_the_ratio_of_the_weights_counts():
    for user in USERS[:300]:
        assert assign(user, "e", {"a": 90, "b": 10}) == assign(user, "e", {"b": 0.1, "a": 0.9})


@pytest.mark.parametrize("later", [{"a": 1, "b": 1, "c": 3}, {"a": 1, "b": 1, "c": 1, "d": 1}])
def test_a_new_or_larger_arm_moves_units_only_into_itself(later):
    moves = {(assign(user, "e", ["a", "b", "c"]), assign(user, "e", later)) for user in USERS[:500]}

    assert {now for was, now in moves if was != now} == {max(later)}


def test_an_id_is_the_same_whatever_its_type():
    arms = [str(number) for number in range(50)]

    assert assign(42, "e", arms) == assign("42", "e", arms) == assign(np.int64(42), "e", arms)
    assert assign(UUID(int=7), "e", arms) == assign(str(UUID(int=7)), "e", arms)


@pytest.mark.parametrize("unit", [None, "", True, 4.2, object(), b"ann"])
def test_an_id_that_may_not_be_stable_is_refused(unit):
    with pytest.raises(NoflukeError, match="pass text, a whole number or a UUID"):
        assign(unit, "e", ["a", "b"])


@pytest.mark.parametrize(
    "weights", [{}, [], "ab", [0.5, 0.5], {"a": 0}, {"a": 1, "b": -1}, {"a": float("nan")}, {"a": "1"}, None]
)
def test_bad_weights_are_refused(weights):
    with pytest.raises(NoflukeError, match="name each arm"):
        assign("ann", "e", weights)
