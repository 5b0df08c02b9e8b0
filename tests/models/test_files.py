"""A case's `files`, as each provider receives them."""

import json
import os
from base64 import urlsafe_b64decode

import pytest
from media import GIF, PDF, PNG, asking_about, base64, data_url, image_part
from pydantic import TypeAdapter
from servers import LOOKUP, Answer, claude, completion, response
from support import needs_providers

from nofluke import Case, Suite

pytest_plugins = ["servers"]

CLAUDE, GEMINI = "anthropic:claude-sonnet-5-5", "google:gemini-3.5-flash"
OK = {"contains": "ok"}
FILES = ["cat.png", "terms.pdf", "notes.txt"]
TEXT = 'Look.\n\n<file name="notes.txt">\nline one\nline two\n</file>'


@pytest.fixture(autouse=True)
def files(project):
    project.write("cat.png", PNG)
    project.write("terms.pdf", PDF)
    project.write("notes.txt", b"\xef\xbb\xbfline one\r\nline two\r\n")


def assert_fits(kind, parts):
    """Assert that the SDK's type takes each part, and knows every key of it."""
    assert [TypeAdapter(kind).validate_python(part) for part in parts] == parts


def test_chat_completions_gets_each_kind_of_file_as_its_own_part(project, serve):
    server = serve(completion("ok"))

    row = project.trial(server.agent(), OK, input="Look.", files=FILES)

    assert row["status"] == "passed"
    assert server.requests[0].body["messages"][0]["content"] == [
        {"type": "text", "text": TEXT},
        image_part(PNG),
        {"type": "file", "file": {"filename": "terms.pdf", "file_data": data_url(PDF, "application/pdf")}},
    ]
    assert "cat.png" not in server.requests[0].text, "an image's name may be the answer"


@pytest.mark.slow
def test_both_of_openais_apis_get_parts_that_fit_its_sdk(project, serve):
    from openai.types.chat import ChatCompletionContentPartParam
    from openai.types.responses import ResponseInputContentParam

    chat, responses = serve(completion("ok")), serve(response("ok"))

    project.trial(chat.agent(), OK, input="Look.", files=FILES)
    project.trial(responses.agent(base_url=f"{responses.url}/v1/responses"), OK, input="Look.", files=FILES)

    assert_fits(ChatCompletionContentPartParam, chat.requests[0].body["messages"][0]["content"])
    assert_fits(ResponseInputContentParam, parts := responses.requests[0].body["input"][0]["content"])
    assert parts == [
        {"type": "input_text", "text": TEXT},
        {"type": "input_image", "image_url": data_url(PNG), "detail": "auto"},
        {"type": "input_file", "filename": "terms.pdf", "file_data": data_url(PDF, "application/pdf")},
    ]


@needs_providers
def test_anthropic_gets_image_and_document_blocks(project, serve):
    from anthropic.types import beta

    server = serve(claude("ok"))

    project.trial(server.agent(CLAUDE), OK, input="Look.", files=FILES)
    project.trial(server.agent(CLAUDE), OK, messages=asking_about(PNG))

    (text, image, document), (_, embedded) = (one.body["messages"][0]["content"] for one in server.requests)
    assert text["text"] == TEXT
    assert image["source"] == {"type": "base64", "media_type": "image/png", "data": base64(PNG)}
    assert document["source"] == {"type": "base64", "media_type": "application/pdf", "data": base64(PDF)}
    assert embedded == image
    assert_fits(beta.BetaImageBlockParam | beta.BetaRequestDocumentBlockParam, [image, document])


@pytest.mark.slow
def test_google_gets_inline_data_and_no_gif(project, serve):
    from google.genai.types import Content

    candidate = {"content": {"role": "model", "parts": [{"text": "ok"}]}, "finishReason": "STOP"}
    server = serve({"candidates": [candidate]})
    project.write("dot.gif", GIF)

    project.trial(server.agent(GEMINI), OK, input="Look.", files=FILES)
    refusal = project.refusal(
        Suite(agent=server.agent(GEMINI), checks=[OK], cases=[Case(input="x", files="dot.gif")])
    )

    (asked,) = server.requests
    text, *media = Content.model_validate_json(json.dumps(asked.body["contents"][0])).parts
    assert text.text == TEXT
    sent = [(part.inline_data.mime_type, part.inline_data.data) for part in media]
    assert sent == [("image/png", PNG), ("application/pdf", PDF)]
    assert "google does not take image/gif" in refusal


@pytest.mark.slow
def test_bedrock_gets_image_and_document_blocks(project, serve, monkeypatch):
    """boto3 validates each request against the service's own description before it sends it."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    account = {
        "CONFIG_FILE": os.devnull,
        "SHARED_CREDENTIALS_FILE": os.devnull,
        "DEFAULT_REGION": "us-east-1",
    }
    account |= {"ACCESS_KEY_ID": "simulated-id", "SECRET_ACCESS_KEY": "simulated-secret"}
    for name, value in (account | {"EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    reply = {
        "output": {"message": {"role": "assistant", "content": [{"text": "ok"}]}},
        "stopReason": "end_turn",
    }
    reply["usage"] = {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2}
    server = serve(Answer(body=reply, headers={"x-amzn-requestid": "1"}))

    row = project.trial(server.agent("bedrock:amazon.nova-lite-v1:0"), OK, input="Look.", files=FILES)

    text, image, document = server.requests[0].body["messages"][0]["content"]
    assert (row["status"], text) == ("passed", {"text": TEXT})
    assert image == {"image": {"format": "png", "source": {"bytes": base64(PNG)}}}
    assert (document["document"]["format"], urlsafe_b64decode(document["document"]["source"]["bytes"])) == (
        "pdf",
        PDF,
    )


def test_with_only_text_files_the_message_stays_plain_text(project, serve):
    server = serve(completion("ok"))

    project.trial(server.agent(), OK, input="Look.", files=["notes.txt"])

    assert server.requests[0].body["messages"] == [{"role": "user", "content": TEXT}]


def test_the_content_decides_what_a_file_is(project, serve):
    server = serve(completion("ok"))
    project.write("scan.txt", PNG)
    project.write("photo.jpg", PNG)

    project.trial(server.agent(), OK, files=["scan.txt", "photo.jpg"])

    assert server.requests[0].body["messages"][0]["content"][1:] == [image_part(PNG)] * 2


def test_files_go_once_with_the_first_turn_and_stay_through_tool_calls(project, serve):
    server = serve(completion(None, ("lookup", {"id": "A7"})), completion("ok"))

    row = project.trial(server.agent(tools=[LOOKUP]), OK, turns=["one", "two"], files=["cat.png"])

    assert [request.text.count(base64(PNG)) for request in server.requests] == [1, 1, 1]
    first, *_, last = server.requests[-1].body["messages"]
    assert first["content"] == [{"type": "text", "text": "one"}, image_part(PNG)]
    assert last["content"] == "two"
    assert base64(PNG) not in json.dumps(row)


def test_a_simulated_user_gets_no_file_and_the_agent_gets_them_once(project, serve):
    agent, user = serve(completion("ok")), serve(completion("And now?"), completion("###STOP###"))
    case = Case(input="Look.", files=["cat.png"])

    run = project.run(
        Suite(agent=agent.agent(), user=user.agent(goal="Learn more."), trials=1, checks=[OK], cases=[case])
    )

    assert run.verdict == "passed"
    assert [request.text.count(base64(PNG)) for request in agent.requests] == [1, 1]
    assert not any("base64" in request.text for request in user.requests)


def test_a_prompt_wraps_the_text_of_a_message_and_keeps_its_image(project, serve):
    server = serve(completion("ok"))

    project.trial(server.agent(prompt="Q: {{input}}"), OK, messages=asking_about(PNG, "Why?"))

    assert server.requests[0].body["messages"] == asking_about(PNG, "Q: Why?")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "shop.db",
            b"SQLite format 3\0" + bytes(50),
            "shop.db is not a kind of file that a model can be sent",
        ),
        ("notes.md", b"PK\x03\x04\x14\0\0\0", "notes.md is not a kind of file"),
        ("latin.txt", "café".encode("latin-1"), "UTF-8 text"),
        ("blank.png", b"", "blank.png is empty"),
        ("blank.txt", b" \n", "blank.txt is empty"),
        (
            "page.png",
            b"<html>Not found</html>",
            "is named .png, but its content is neither an image nor a PDF",
        ),
        ("big.jpg", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("repo/main.py", b"print()", "repo is a folder"),
    ],
)
def test_any_other_file_is_refused_before_any_call(project, serve, name, content, message):
    server = serve(completion("ok"))
    project.write(name, content)
    cases = [Case(input="fine"), Case(input="x", files=["cat.png", name.partition("/")[0]])]

    assert message in project.refusal(Suite(agent=server.agent(), checks=[OK], cases=cases))
    assert not server.requests


@pytest.mark.parametrize(
    ("megabytes", "copies", "message"),
    [(21, 1, "over the limit of 20 MB"), (11, 2, "over the limit of 20 MB"), (0.001, 101, "limit of 100")],
)
def test_files_over_the_limits_are_refused_before_any_call(project, serve, megabytes, copies, message):
    server = serve(completion("ok"))
    os.truncate("cat.png", int(megabytes * 2**20))
    case = Case(input="x", files={f"{number}.png": "cat.png" for number in range(copies)})

    assert message in project.refusal(Suite(agent=server.agent(), checks=[OK], cases=[case]))
    assert not server.requests
