"""The search itself, on simulated trials. benchmarks/bisect_search.py measures it at length."""

import random

from nofluke.features.bisect.search import MOST_ROUNDS, Search


def searched(commits, first_bad, rates, seed):
    luck, search, passes = random.Random(seed), Search(commits, 1), [0] * commits
    search.record(0, [(round(20 * rates[0]), 20)])
    search.record(commits - 1, [(round(20 * rates[1]), 20)])
    while (position := search.next_position()) is not None:
        passes[position] += luck.random() < rates[position >= first_bad]
        rounds = search.rounds_at(position) + 1
        search.record(position, [(passes[position], rounds)], rounds)
    return search


def test_it_finds_any_commit_although_trials_mislead():
    found = [searched(17, bad, (0.97, 0.3), bad).candidates()[0].position == bad for bad in range(1, 17)]

    assert sum(found) >= 15


def test_with_no_commit_between_the_ends_it_needs_no_trial():
    assert searched(2, 1, (1, 0), 0).candidates() == [(1, 1.0)]


def test_a_fall_too_small_to_place_ends_with_a_list():
    search = searched(33, 16, (0.55, 0.5), 1)

    assert sum(map(search.rounds_at, range(33))) == MOST_ROUNDS
    assert len(search.candidates()) > 1
