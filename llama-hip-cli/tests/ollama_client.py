"""Checks `llama-hip serve` with Ollama's own client.

A test starts a server with the models `chat` and `embed`, and passes its address.
"""

import math
import sys
from typing import Literal

import ollama
from ollama import Message
from pydantic import BaseModel

RULES = "You are a helpful AI assistant."
QUESTION = "What is the capital of Japan?"
MESSAGES = [Message(role="system", content=RULES), Message(role="user", content=QUESTION)]


class Capital(BaseModel):
    city: Literal["Tokyo", "Paris"]
    certain: bool


def weather(city: str) -> str:
    """Get the weather."""
    return f"rain in {city}"


def check_text(client: ollama.Client) -> None:
    whole = client.chat("chat:latest", MESSAGES, options={"num_predict": 32, "num_ctx": 2048})
    text = whole.message.content
    assert text and "Tokyo" in text and whole.done_reason == "stop" and whole.eval_count, whole

    pieces = [line.message.content or "" for line in client.chat("chat", MESSAGES, stream=True)]
    assert len(pieces) > 3 and "".join(pieces) == text, pieces
    assert client.generate("chat", QUESTION, system=RULES).response == text
    raw = client.generate("chat", "The capital of France is", raw=True, options={"stop": ["."]})
    assert raw.response == " Paris", raw


def check_schema(client: ollama.Client) -> None:
    answer = client.chat("chat", MESSAGES, format=Capital.model_json_schema())
    assert Capital.model_validate_json(answer.message.content or "").city == "Tokyo", answer


def check_tools(client: ollama.Client) -> None:
    # This API cannot demand a call, and the model was not trained for tools, so it is shown some.
    messages = []
    for city in ["Rome", "Lima", "Cairo"]:
        function = Message.ToolCall.Function(name="weather", arguments={"city": city})
        messages += [
            Message(role="user", content=f"Get the weather in {city}."),
            Message(role="assistant", tool_calls=[Message.ToolCall(function=function)]),
            Message(role="tool", tool_name="weather", content="sun"),
        ]
    messages.append(Message(role="user", content="Get the weather in Oslo."))
    lines = list(client.chat("chat", messages, tools=[weather], stream=True))
    answer = next(line.message for line in lines if line.message.tool_calls)
    assert answer.tool_calls and answer.tool_calls[0].function.arguments == {"city": "Oslo"}, lines

    result = weather(**answer.tool_calls[0].function.arguments)
    messages += [answer, Message(role="tool", tool_name="weather", content=result)]
    after = client.chat("chat", messages, tools=[weather], options={"num_predict": 8})
    assert (after.prompt_eval_count or 0) > (lines[-1].prompt_eval_count or 0), after


def check_embeddings(client: ollama.Client) -> None:
    texts = ["A cat sits on the mat.", "A kitten rests on a rug.", "Interest rates rose."]
    cat, kitten, rates = client.embed("embed", texts).embeddings
    assert math.dist(cat, kitten) < math.dist(cat, rates)
    assert math.dist(cat, client.embeddings("embed", texts[0]).embedding) < 0.01


def check_models(client: ollama.Client) -> None:
    assert [model.model for model in client.list().models] == ["chat", "embed"]
    shown = client.show("chat")
    assert shown.details and shown.details.parameter_size == "135M", shown
    assert shown.modelinfo and shown.modelinfo["llama.context_length"] == 8192, shown
    assert shown.parameters and shown.parameters.split() == ["num_ctx", "8192"], shown
    assert shown.capabilities and "tools" in shown.capabilities, shown
    assert client.pull("chat").status == "success"
    assert [line.status for line in client.pull("chat", stream=True)] == ["success"]
    assert client.show("embed").capabilities == ["embedding"]

    assert client.generate("embed", keep_alive=0).done_reason == "unload"
    assert [model.model for model in client.ps().models] == ["chat"]
    assert client.generate("embed").done_reason == "load"
    assert len(client.ps().models) == 2


def check_errors(client: ollama.Client) -> None:
    for model, status, cause in [("absent", 404, "not found"), ("embed", 400, "only embeds")]:
        try:
            list(client.chat(model, MESSAGES, stream=True))
        except ollama.ResponseError as error:
            assert error.status_code == status and cause in error.error, error
        else:
            raise AssertionError(f"expected {status}")


def main() -> None:
    client = ollama.Client(sys.argv[1], headers={"Authorization": "Bearer key"})
    for check in [
        check_text,
        check_schema,
        check_tools,
        check_embeddings,
        check_models,
        check_errors,
    ]:
        check(client)
        print(check.__name__, "passed")


if __name__ == "__main__":
    main()
