import pytest

from nofluke import checks


@pytest.mark.parametrize(
    ("to", "output", "status"),
    [
        ("Your refund is on its way today.", "your REFUND is on its way, today!", "passed"),
        ("Your refund is on its way today.", "Your refund is on its way.", "passed"),
        (
            "Your refund is on its way.",
            "Your refund is on its way, but first read our long terms and rules.",
            "failed",
        ),
        ("Your refund is on its way.", "", "failed"),
        ("Возврат уже в пути", "возврат уже в пути!", "passed"),
        ("Возврат уже в пути", "Заказ не найден", "failed"),
        ("您的退款已经在处理中请耐心等待", "您的退款已经在处理中，请耐心等待。", "passed"),
        ("您的退款已经在处理中", "我们找不到这个订单", "failed"),
        ("आपका रिफंड भेज दिया गया है", "आपका रिफंड भेज दिया गया", "passed"),
        ("दिल", "दाल", "failed"),
        ("เงินคืนของคุณกำลังดำเนินการ", "เงินคืนของคุณกำลังดำเนินการค่ะ", "passed"),
        ({"decision": "approve", "a": "x"}, {"decision": "deny", "a": "x"}, "failed"),
        ({"approved": True, "escalated": False}, {"approved": False, "escalated": True}, "failed"),
        ('{"a": "x", "b": "x", "c": "yes"}', '{"a": "x", "b": "x", "c": "no"}', "failed"),
        ({"a": ["one two"], "b": {"c": 3}}, '{"b": {"c": 3}, "a": ["two", "one"]}', "passed"),
        ("on its way", {"message": "On its way!"}, "passed"),
        ("balance 50", "balance -50", "failed"),
        ("in 10-20 days", "in 10 - 20 days", "passed"),
    ],
)
def test_keywords_overlap_in_any_script(project, to, output, status):
    row = project.trial(lambda _: output, checks.Similar(to))

    assert row["status"] == status, row["reason"]


def test_the_likeness_is_the_score_and_the_reason_names_what_is_lacking(project):
    row = project.trial(lambda _: "a b c x", checks.Similar("a b c d"))

    assert row["score"] == 0.75
    assert row["reason"].endswith("under 0.8; it lacks 'd'")


@pytest.mark.slow
@pytest.mark.live
def test_embeddings_see_a_paraphrase_but_not_a_negation(project):
    to = "Your refund has been approved."
    outputs = [
        "We agreed to give you your money back.",
        "The weather is sunny.",
        "Your refund has not been approved.",
    ]

    same, paraphrase, unrelated, negated = (
        project.trial(lambda _, text=text: text, checks.Similar(to, by="embedding"))["score"]
        for text in [to, *outputs]
    )

    print(paraphrase, unrelated, negated)
    assert unrelated < 0.2 < 0.4 < paraphrase < negated < same == 1
