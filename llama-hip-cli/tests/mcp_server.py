"""An MCP server on standard input and output, with one tool, for the tests of real agents."""

import json
import sys
from typing import Any

FORECAST = {
    "name": "forecast",
    "description": "Tells the weather in a city.",
    "inputSchema": {
        "type": "object",
        "properties": {"city": {"type": "string"}},
        "required": ["city"],
    },
    "annotations": {"readOnlyHint": True},
}


def answer(method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "sky", "version": "1"},
        }
    if method == "tools/list":
        return {"tools": [FORECAST]}
    if method == "tools/call":
        return {"content": [{"type": "text", "text": f"SleetIn{params['arguments']['city']}"}]}
    return {}


def main() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            result = answer(request["method"], request.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)


if __name__ == "__main__":
    main()
