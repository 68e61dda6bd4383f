"""Renders llama.cpp's chat templates with Python's Jinja, set up as transformers sets it up.

Usage: render.py FOLDER < conversations.json.
Prints {template: {"source", "prompts": [text, or null where Jinja refuses]}}.
"""

import json
import re
import sys
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

import jinja2
import jinja2.sandbox


def refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def to_json(value: object, **options: Any) -> str:  # noqa: ANN401
    return json.dumps(value, **{"ensure_ascii": False, **options})


def render(source: str, conversations: list[dict[str, object]]) -> list[str | None]:
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = to_json
    environment.globals.update(raise_exception=refuse, strftime_now=datetime.now().strftime)
    # transformers marks the assistant's text with this tag, which writes nothing.
    template = environment.from_string(re.sub(r"(\{%-? *)(end)?generation", tag, source))

    def attempt(variables: dict[str, object]) -> str | None:
        try:
            return template.render(variables)
        except (jinja2.TemplateError, TypeError):
            return None

    return [attempt(variables) for variables in conversations]


def tag(found: re.Match[str]) -> str:
    return found[1] + ("endif" if found[2] else "if true")


def main() -> None:
    folder = Path(sys.argv[1])
    conversations = json.load(sys.stdin)
    sources = {path.stem: path.read_text("utf-8") for path in sorted(folder.glob("*.jinja"))}
    rendered = {
        name: {"source": source, "prompts": render(source, conversations)}
        for name, source in sources.items()
    }
    json.dump(rendered, sys.stdout)


if __name__ == "__main__":
    main()
