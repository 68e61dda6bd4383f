"""Checks `llama-hip serve` with Anthropic's own client.

A test starts a server with the models `chat` and `embed`, and passes its address.
"""

import sys
from typing import Literal

import anthropic
from anthropic.types import MessageParam, ToolParam
from pydantic import BaseModel

RULES = "You are a helpful AI assistant."
QUESTION: list[MessageParam] = [{"role": "user", "content": "What is the capital of Japan?"}]


class Capital(BaseModel):
    city: Literal["Tokyo", "Paris"]
    certain: bool


class Weather(BaseModel):
    city: str


def check_text(client: anthropic.Anthropic) -> None:
    whole = client.messages.create(model="chat", max_tokens=32, system=RULES, messages=QUESTION)
    block = whole.content[0]
    assert block.type == "text" and "Tokyo" in block.text and whole.stop_reason == "end_turn", whole

    with client.messages.stream(
        model="chat", max_tokens=32, system=RULES, messages=QUESTION
    ) as stream:
        pieces = list(stream.text_stream)
        usage = stream.get_final_message().usage
    assert len(pieces) > 3 and "".join(pieces) == block.text, pieces

    counted = client.messages.count_tokens(model="chat", system=RULES, messages=QUESTION)
    assert usage.cache_read_input_tokens, usage
    assert counted.input_tokens == usage.input_tokens + usage.cache_read_input_tokens, counted


def check_schema(client: anthropic.Anthropic) -> None:
    answer = client.messages.parse(
        model="chat", max_tokens=64, messages=QUESTION, output_format=Capital
    )
    assert answer.parsed_output and answer.parsed_output.city == "Tokyo", answer


def check_tools(client: anthropic.Anthropic) -> None:
    tools = [ToolParam(name="weather", input_schema=Weather.model_json_schema())]
    messages: list[MessageParam] = [{"role": "user", "content": "Get the weather in Oslo."}]
    with client.messages.stream(
        model="chat",
        max_tokens=100,
        messages=messages,
        tools=tools,
        tool_choice={"type": "tool", "name": "weather"},
    ) as stream:
        answer = stream.get_final_message()
    call = answer.content[0]
    assert answer.stop_reason == "tool_use" and call.type == "tool_use", answer
    assert call.input == {"city": "Oslo"}, call

    messages += [
        {"role": "assistant", "content": answer.content},
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": call.id, "content": "rain"}],
        },
    ]
    after = client.messages.create(
        model="chat", max_tokens=8, messages=messages, tools=tools, tool_choice={"type": "none"}
    )
    assert after.content[0].type == "text", after


def check_errors(client: anthropic.Anthropic) -> None:
    for caller, model, kind in [
        (client, "embed", "invalid_request_error"),
        (client, "absent", "not_found_error"),
        (client.with_options(api_key="wrong"), "chat", "authentication_error"),
    ]:
        try:
            caller.messages.create(model=model, max_tokens=1, messages=QUESTION)
        except anthropic.APIStatusError as error:
            assert isinstance(error.body, dict) and error.body["error"]["type"] == kind, error
        else:
            raise AssertionError(f"expected {kind}")


def main() -> None:
    # Strict, so that each answer and event is checked against the client's own types.
    client = anthropic.Anthropic(
        base_url=f"http://{sys.argv[1]}",
        api_key="key",
        max_retries=0,
        _strict_response_validation=True,
    )
    for check in [check_text, check_schema, check_tools, check_errors]:
        check(client)
        print(check.__name__, "passed")


if __name__ == "__main__":
    main()
