import asyncio
import time

import pytest

from nofluke import Case, Suite, checks


async def blocks(text):
    time.sleep(1)
    return text


async def blocks_in_a_task_of_its_own(text):
    return await asyncio.create_task(blocks(text))


async def waits(text):
    return await asyncio.sleep(1, text)


def sleeps_on_its_thread(text):
    time.sleep(1)
    return text


def stall_warnings(project, agent, concurrency=4):
    suite = Suite(agent=agent, trials=2, cases=[Case(input="a", checks=[checks.Equals("a")])])
    warnings = project.run(suite, concurrency=concurrency).to_dict()["warnings"]
    return [warning for warning in warnings if "event loop" in warning]


@pytest.mark.slow
@pytest.mark.parametrize("agent", [blocks, blocks_in_a_task_of_its_own])
def test_an_async_agent_that_blocks_the_loop_is_reported_with_its_line(project, agent):
    (warning,) = stall_warnings(project, agent)

    assert f"blocked the event loop at test_stalls.py:{blocks.__code__.co_firstlineno + 1}" in warning


@pytest.mark.slow
@pytest.mark.parametrize(("agent", "concurrency"), [(waits, 4), (sleeps_on_its_thread, 4), (blocks, 1)])
def test_an_agent_that_holds_up_no_other_trial_is_not(project, agent, concurrency):
    assert stall_warnings(project, agent, concurrency) == []
