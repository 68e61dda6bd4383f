"""Checks `llama-hip serve` with OpenAI's own client.

A test starts a server with the models `chat` and `embed`, and passes its address.
"""

import json
import math
import sys
from typing import Literal

import openai
from openai.types.chat import ChatCompletionMessageParam
from openai.types.responses import FunctionToolParam, ResponseInputParam
from pydantic import BaseModel

QUESTION: list[ChatCompletionMessageParam] = [
    {"role": "system", "content": "You are a helpful AI assistant."},
    {"role": "user", "content": "What is the capital of Japan?"},
]


class Capital(BaseModel):
    city: Literal["Tokyo", "Paris"]
    certain: bool


class Weather(BaseModel):
    city: str


def check_chat(client: openai.OpenAI, model: str) -> None:
    whole = client.chat.completions.create(model=model, messages=QUESTION, max_tokens=32)
    text = whole.choices[0].message.content
    assert text and "Tokyo" in text, whole

    with client.chat.completions.stream(
        model=model, messages=QUESTION, max_tokens=32, stream_options={"include_usage": True}
    ) as stream:
        pieces = [event.delta for event in stream if event.type == "content.delta"]
        usage = stream.get_final_completion().usage
    assert len(pieces) > 3 and "".join(pieces) == text, pieces
    assert usage and whole.usage and usage.total_tokens == whole.usage.total_tokens


def check_completions(client: openai.OpenAI, model: str) -> None:
    chunks = client.completions.create(
        model=model, prompt="The capital of France is", stop=".", stream=True
    )
    assert "".join(chunk.choices[0].text for chunk in chunks) == " Paris"


def check_schema(client: openai.OpenAI, model: str) -> None:
    answer = client.chat.completions.parse(model=model, messages=QUESTION, response_format=Capital)
    capital = answer.choices[0].message.parsed
    assert capital and capital.city == "Tokyo", answer


def check_tools(client: openai.OpenAI, model: str) -> None:
    tools = [openai.pydantic_function_tool(Weather, name="weather")]
    # The model was not trained for tools, so the history shows it one call.
    messages: list[ChatCompletionMessageParam] = [
        {"role": "user", "content": "Get the weather in Rome."},
        {
            "role": "assistant",
            "tool_calls": [
                {
                    "id": "1",
                    "type": "function",
                    "function": {"name": "weather", "arguments": '{"city": "Rome"}'},
                }
            ],
        },
        {"role": "tool", "tool_call_id": "1", "content": "sun"},
        {"role": "user", "content": "Get the weather in Oslo."},
    ]
    whole = client.chat.completions.create(
        model=model, messages=messages, tools=tools, tool_choice="required", max_tokens=100
    ).choices[0]
    assert whole.finish_reason == "tool_calls" and whole.message.tool_calls, whole
    call = whole.message.tool_calls[0]
    assert call.type == "function" and json.loads(call.function.arguments) == {"city": "Oslo"}, call

    with client.chat.completions.stream(
        model=model, messages=messages, tools=tools, tool_choice="required", max_tokens=100
    ) as stream:
        streamed = stream.get_final_completion().choices[0].message.tool_calls
    assert streamed and streamed[0].function.parsed_arguments == Weather(city="Oslo"), streamed

    # Applications send the message back as it came, with its nulls.
    messages.append(json.loads(whole.message.model_dump_json()))
    messages.append({"role": "tool", "tool_call_id": call.id, "content": "rain"})
    after = client.chat.completions.create(
        model=model, messages=messages, tools=tools, tool_choice="none", max_tokens=8
    )
    assert after.choices[0].message.content, after


def check_responses(client: openai.OpenAI, model: str) -> None:
    rules, question = "You are a helpful AI assistant.", "What is the capital of Japan?"
    whole = client.responses.create(model=model, instructions=rules, input=question)
    assert "Tokyo" in whole.output_text and whole.status == "completed", whole

    with client.responses.stream(model=model, instructions=rules, input=question) as stream:
        pieces = [event.delta for event in stream if event.type == "response.output_text.delta"]
        last = stream.get_final_response()
    assert len(pieces) > 3 and "".join(pieces) == last.output_text == whole.output_text, pieces

    parsed = client.responses.parse(model=model, input=question, text_format=Capital).output_parsed
    assert parsed and parsed.city == "Tokyo", parsed

    after = client.responses.create(
        model=model, input="And of France?", previous_response_id=whole.id, max_output_tokens=16
    )
    assert after.usage and whole.usage, after
    assert after.usage.input_tokens > whole.usage.input_tokens, after
    assert client.responses.retrieve(whole.id).output_text == whole.output_text
    client.responses.delete(whole.id)
    try:
        client.responses.create(model=model, input=question, previous_response_id=whole.id)
    except openai.BadRequestError as error:
        assert error.code == "previous_response_not_found", error
    else:
        raise AssertionError("expected a refusal")


def check_response_tools(client: openai.OpenAI, model: str) -> None:
    schema = Weather.model_json_schema()
    tools = [FunctionToolParam(type="function", name="weather", parameters=schema, strict=True)]
    items: ResponseInputParam = [
        {"role": "user", "content": "Get the weather in Rome."},
        {
            "type": "function_call",
            "call_id": "1",
            "name": "weather",
            "arguments": '{"city":"Rome"}',
        },
        {"type": "function_call_output", "call_id": "1", "output": "sun"},
        {"role": "user", "content": "Get the weather in Oslo."},
    ]
    with client.responses.stream(
        model=model, input=items, tools=tools, tool_choice="required", max_output_tokens=100
    ) as stream:
        call = stream.get_final_response().output[0]
    assert call.type == "function_call" and json.loads(call.arguments) == {"city": "Oslo"}, call

    items.append(json.loads(call.model_dump_json()))
    items.append({"type": "function_call_output", "call_id": call.call_id, "output": "rain"})
    after = client.responses.create(
        model=model, input=items, tools=tools, tool_choice="none", max_output_tokens=8
    )
    assert after.output_text, after


def check_embeddings(client: openai.OpenAI) -> None:
    texts = ["A cat sits on the mat.", "A kitten rests on a rug.", "Interest rates rose."]
    # The client asks for base64 unless it is told otherwise.
    cat, kitten, rates = client.embeddings.create(model="embed", input=texts).data
    plain = client.embeddings.create(model="embed", input=texts[0], encoding_format="float").data[0]
    assert math.dist(cat.embedding, plain.embedding) < 0.01
    assert math.dist(cat.embedding, kitten.embedding) < math.dist(cat.embedding, rates.embedding)


def check_errors(client: openai.OpenAI, model: str) -> None:
    for caller, code in [
        (client, "invalid_value"),
        (client.with_options(api_key="wrong"), "invalid_api_key"),
    ]:
        try:
            caller.chat.completions.create(model=model, messages=QUESTION, temperature=-1)
        except openai.APIStatusError as error:
            assert error.code == code, error
        else:
            raise AssertionError(f"expected {code}")


def main() -> None:
    # Strict, so that each answer and event is checked against the client's own types.
    client = openai.OpenAI(
        base_url=f"http://{sys.argv[1]}/v1",
        api_key="key",
        max_retries=0,
        _strict_response_validation=True,
    )
    model = client.models.list().data[0].id
    for check in [check_chat, check_schema, check_tools, check_responses, check_response_tools]:
        check(client, model)
        print(check.__name__, "passed")
    # Its types have no place for a completion's unfinished chunk, or for a vector in Base64.
    lenient = openai.OpenAI(base_url=client.base_url, api_key="key", max_retries=0)
    for check in [check_completions, check_errors]:
        check(lenient, model)
        print(check.__name__, "passed")
    check_embeddings(lenient)
    print("check_embeddings passed")


if __name__ == "__main__":
    main()
