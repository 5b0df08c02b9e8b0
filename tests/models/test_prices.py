import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot
from servers import LOOKUP, completion

from nofluke.traces.prices import TokenCounts, listed_cost

pytest_plugins = ["servers"]

CACHED = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 800}}
BUDGETS = {"max_cost": 1}, {"max_tokens": 10_000}


@pytest.mark.parametrize(
    ("price", "per_million"),
    [
        (None, 200 * 2.5 + 800 * 1.25 + 100 * 10),  # The list price of gpt-4o.
        ({"input": 2, "output": 8, "cache_read": 0.5}, 200 * 2 + 800 * 0.5 + 100 * 8),
        ({"input": 2, "output": 8}, 1000 * 2 + 100 * 8),
        ({"input": 0, "output": 0}, 0),
    ],
)
def test_cached_tokens_are_counted_once_and_at_their_own_price(project, serve, price, per_million):
    row = project.trial(serve(completion("hi", usage=CACHED)).agent(price=price), *BUDGETS)

    assert (row["status"], row["tokens"], row["trace"]["cache_read_tokens"]) == ("passed", 1100, 800)
    assert row["cost"] == pytest.approx(per_million / 1e6)


def test_max_cost_on_an_unpriced_model_is_ungraded(project, serve):
    row = project.trial(serve(completion("hi", model="home-made")).agent("openai:home-made"), *BUDGETS)

    assert (row["status"], row["cost"], row["tokens"]) == ("ungraded", None, 1100)


@pytest.mark.parametrize(
    "usage", [None, {}, {"prompt_tokens": 0, "completion_tokens": 0}, {"prompt_tokens": 5}, "n/a"]
)
def test_one_step_without_usage_makes_the_trials_tokens_and_cost_unknown(project, serve, usage):
    server = serve(completion(None, ("lookup", {"id": "A7"}), usage=usage), completion("hi"))

    row = project.trial(server.agent(tools=[LOOKUP], price={"input": 1, "output": 1}), *BUDGETS)

    assert (row["status"], row["cost"], row["tokens"]) == ("ungraded", None, None)


def test_reasoning_that_shows_only_in_the_total_is_counted(project, serve):
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115}

    assert project.trial(serve(completion("hi", usage=usage)).agent(), *BUDGETS)["output_tokens"] == 105


def test_a_known_seller_of_openais_protocol_has_its_own_prices():
    usage = TokenCounts(1000, 100)  # The URLs are looked up in the bundled list, not contacted.

    assert listed_cost(usage, "deepseek-chat", "openai", "https://api.deepseek.com/v1/chat/completions") > 0
    assert listed_cost(usage, "deepseek-chat", "openai", "http://127.0.0.1/v1/chat/completions") is None


@pytest.mark.slow
@pytest.mark.parametrize(
    "counts", [(900, 70, 0, 0, 0), (400_000, 9000, 150_000, 30_000, 0), (90, 7, 5, 30, 20)]
)
def test_every_model_of_fixed_price_costs_what_the_list_itself_works_out(counts):
    theirs = genai_prices.Usage(
        **{name: n for name, n in zip(TokenCounts.__slots__, counts, strict=True) if n}
    )
    priced = 0
    for seller in get_snapshot().providers:
        # A price that follows the clock could change between the two readings.
        for model in (one for one in seller.models if not isinstance(one.prices, list)):
            try:
                cost = float(genai_prices.calc_price(theirs, model.id, provider_id=seller.id).total_price)
            except (LookupError, ValueError):
                cost = None
            assert listed_cost(TokenCounts(*counts), model.id, seller.id, "") == pytest.approx(cost), model.id
            priced += bool(cost)
    assert priced > 100
