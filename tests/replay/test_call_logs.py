"""The record of one trial's model calls: how they match, how their times add up, and what is stored."""

import asyncio
import json
import random
import zlib

import pytest

from nofluke.core import limits
from nofluke.core.call_log import CallLog, RawReply
from nofluke.core.model_calls import ModelCalls
from nofluke.core.secrets import hide
from nofluke.models.model import RequestClock
from nofluke.store.call_logs import packed, unpacked
from nofluke.store.replay_key import sealed

KEY = "sk-proj-4fQ9zLw2Xb7Tn1Vc8Ry5Km3Hd6Js0PaG"


def log_of(*calls):
    """Return a stored log. Each call is a request's text, its reply, its start and its seconds."""
    log = CallLog()
    for text, reply, started, seconds in calls:
        call = log.add("model", {"input": text}, started)
        call.reply, call.seconds = reply and RawReply(reply, "application/json"), seconds
    return unpacked(packed(log))


def replay(log, agent):
    """Return what `agent(ask)` returns, and the seconds that were put on its clock."""
    calls, clock = ModelCalls(log, seal=sealed), RequestClock(60)

    async def ask(text):
        call = await calls.begin("model", json.dumps({"input": text}).encode(), clock)
        if call.stored:
            await calls.wait_for(call, clock)
        return call.stored and call.stored.body

    return asyncio.run(agent(ask)), -clock.waited


def in_turn(*texts):
    async def agent(ask):
        return [await ask(text) for text in texts]

    return agent


def at_once(*texts):
    async def agent(ask):
        return await asyncio.gather(*map(ask, texts))

    return agent


def test_equal_requests_get_their_replies_in_order_and_none_twice():
    log = log_of(("a", None, 0, 1), ("a", "1", 1, 1), ("a", "2", 2, 1))

    assert replay(log, in_turn("a", "a", "a"))[0] == ["1", "2", None]


def test_after_one_request_differs_no_later_one_is_replayed():
    log = log_of(("a", "1", 0, 1), ("b", "2", 1, 1), ("c", "3", 2, 1))

    assert replay(log, in_turn("a", "x", "c"))[0] == ["1", None, None]


def test_parallel_requests_match_in_any_order_and_their_times_overlap():
    replies, seconds = replay(log_of(("a", "1", 0, 5), ("b", "2", 0, 3)), at_once("b", "a"))

    assert (replies, round(seconds)) == (["2", "1"], 5)


@pytest.mark.slow
def test_calls_that_are_no_longer_parallel_add_up():
    _, seconds = replay(log_of(("a", "1", 0, 50), ("b", "2", 0, 30)), in_turn("a", "b"))

    assert seconds == pytest.approx(80, abs=5)


def test_the_call_that_won_a_race_wins_it_again():
    async def first_to_end(ask):
        return await next(asyncio.as_completed([ask("slow"), ask("quick")]))

    assert replay(log_of(("slow", "1", 0, 5), ("quick", "2", 0, 3)), first_to_end)[0] == "2"


def test_the_order_of_keys_matters_only_where_a_model_can_see_it():
    def key(message, schema):
        return CallLog().add("model", {"messages": [message], "schema": schema}, 0).key

    message, schema = {"role": "user", "content": "Hi"}, {"reason": 1, "answer": 2}

    assert key(dict(reversed(message.items())), schema) == key(message, schema)
    assert key(message, dict(reversed(schema.items()))) != key(message, schema)


def test_storage_grows_in_proportion_to_a_conversations_length():
    def size(turns):
        log, messages, draw = CallLog(), [], random.Random(0)
        for _ in range(turns):
            messages.append({"role": "user", "content": f"{draw.random()} " * 10})
            log.add("model", {"messages": messages}, 0).reply = RawReply("{}", "application/json")
        return len(zlib.decompress(packed(log)))

    assert size(200) < 4.2 * size(50)


def test_an_image_in_a_request_is_not_stored():
    assert len(log_of(("data:image/png;base64," + "iVBORw0K" * 50_000, "1", 0, 1)).parts[0]) < 100


def test_a_secret_in_a_request_is_not_stored_and_the_request_still_matches():
    log = log_of((f"Use {KEY}", "1", 0, 1))

    assert KEY not in str(log)
    assert replay(log, in_turn(f"Use {KEY}"))[0] == ["1"]
    assert replay(log, in_turn(f"Use {KEY[:-1]}x"))[0] == [None]


def test_a_right_guess_at_a_password_cannot_be_confirmed_from_what_is_stored():
    def guess(text):
        return CallLog().add("model", {"input": text}, 0).key

    log = log_of(("Hi", "1", 0, 1), ("password=tulip77", "2", 1, 1))

    assert (guess("Hi") in str(log), guess("password=tulip77") in str(log)) == (True, False)
    assert replay(unpacked(packed(log)), in_turn("Hi", "password=tulip77"))[0] == ["1", "2"]
    assert replay(log, in_turn("Hi", "password=[secret]"))[0] == ["1", None]


def test_a_secret_that_is_learned_after_the_recording_is_sealed_when_it_is_saved_again():
    log = log_of(("Say marigold-41", "1", 0, 1))
    hide("marigold-41")

    assert unpacked(packed(log)).calls[0].key == sealed(log.calls[0].key)


def streamed(text):
    events = ({"choices": [{"index": 0, "delta": {"content": text[at : at + 3]}}]} for at in range(0, 60, 3))
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"


def streamed_events(text):
    """As the Responses and Messages APIs stream, with two outputs that alternate."""
    lines = []
    for at in range(0, 60, 3):
        lines += [{"output_index": 0, "delta": text[at : at + 3]}, {"index": 1, "delta": {"text": "and"}}]
    return "".join(f"event: delta\ndata: {json.dumps(event)}\n\n" for event in lines)


@pytest.mark.parametrize(
    "write", [streamed, streamed_events, lambda text: json.dumps({"content": text}, indent=1), str]
)
@pytest.mark.parametrize("secret", [KEY, "plum-Tiger-83-kettle"])
def test_a_reply_that_holds_a_secret_is_never_stored_or_served(write, secret):
    hide("plum-Tiger-83-kettle")

    assert log_of(("a", write(f"It is {secret}."), 0, 1)) == CallLog(withheld=True)
    assert not log_of(("a", write("It is a secret."), 0, 1)).withheld


def test_signed_reasoning_is_not_taken_for_a_secret():
    opaque = "gAAAAABo3kZ9x7Lw2Xb7Tn1Vc8Ry5Km3Hd6Js0PaGq4fQ9zEqQBCkYIBxgCKkB9x3Lw7Zp2Vt8Rq0Yn"
    reply = {"signature": opaque, "encrypted_content": opaque, "prompt_cache_key": "3f9a1c7e-5b2d-4e8f"}

    assert not log_of(("a", json.dumps(reply), 0, 1)).withheld


def test_a_secret_in_a_tools_argument_named_signature_is_not_stored():
    assert log_of(("a", json.dumps({"content": [{"input": {"signature": KEY}}]}), 0, 1)).withheld


def test_a_schema_that_a_reply_repeats_is_not_taken_for_a_secret():
    schema = {"password": {"type": "string", "description": "Theirs."}, "token": {"type": "string"}}

    assert not log_of(("a", json.dumps({"tools": [{"parameters": {"properties": schema}}]}), 0, 1)).withheld


def test_replies_past_the_limit_are_not_kept(monkeypatch):
    monkeypatch.setattr(limits, "RECORDED_REPLY_CHARS", 5)

    assert log_of(("a", "123", 0, 1), ("b", "456", 1, 1)).withheld


def test_requests_past_the_limit_still_match(monkeypatch):
    monkeypatch.setattr(limits, "RECORDED_REQUEST_CHARS", 5)
    log = log_of(("a long request", "1", 0, 1))

    assert ("a long" in str(log), replay(log, in_turn("a long request"))[0]) == (False, ["1"])
