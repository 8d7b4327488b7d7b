from spanjury.cases.aligning import aligned, ends_unlike
from spanjury_sdk.cases.runs import ModelCall, Run, ToolCall
from tests.sdk.cases.support import DOWN


def test_steps_stand_beside_their_like_with_what_differs():
    model, look, pay = ModelCall(), ToolCall(name="look", arguments={"id": 1}), ToolCall(name="pay", error=DOWN)
    recorded = Run(steps=[model, look, look, pay], error=DOWN)
    new = Run(steps=[model, ToolCall(name="look", arguments={"id": 2}), pay, model], answer="Sorry")

    assert [pair.differs for pair in aligned(recorded, new)] == [
        None,
        "Differs in: arguments",
        "Only in the recorded run",
        None,
        "Only in the new run",
    ]
    assert ends_unlike(recorded, new) and not ends_unlike(new, new)
