"""Checks each type of call in a response against the types of OpenAI's own client.

A test passes the address of a scripted model, and a list of tools with the type of each one's call.
"""

import json
import sys

import openai


def main() -> None:
    # Strict, so that each answer and event is checked against the client's own types.
    client = openai.OpenAI(
        base_url=f"http://{sys.argv[1]}/v1",
        api_key="key",
        max_retries=0,
        _strict_response_validation=True,
    )
    for index, (tool, kind) in enumerate(json.loads(sys.argv[2])):
        with client.responses.stream(model="any", input=f"Case{index}", tools=[tool]) as stream:
            response = stream.get_final_response()
        assert [item.type for item in response.output] == [kind], response
        stored = client.responses.retrieve(response.id)
        assert [item.type for item in stored.output] == [kind], stored

        summary = client.responses.create(
            model="any",
            previous_response_id=response.id,
            input=[{"role": "user", "content": "Outcome"}, {"type": "compaction_trigger"}],
        )
        assert [item.type for item in summary.output] == ["compaction"], summary
        client.responses.delete(response.id)


if __name__ == "__main__":
    main()
