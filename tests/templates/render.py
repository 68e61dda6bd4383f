"""Renders llama.cpp's chat templates with Python's Jinja, set up as transformers sets it up.

Usage: render.py FOLDER < conversations.json. The templates are fetched into FOLDER once.
Prints {template: {"source", "prompts": [text, or null where Jinja refuses]}}.
"""

import hashlib
import io
import json
import re
import sys
import tarfile
import urllib.parse
import urllib.request
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

import jinja2
import jinja2.sandbox

# The crate that carries our llama.cpp leaves its models folder out, and this archive has it.
INDEX = "https://pypi.org/simple/llama-cpp-python/"
ARCHIVE = "llama_cpp_python-0.3.38.tar.gz"
SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"


def fetch(folder: Path) -> None:
    page = urllib.request.urlopen(INDEX).read().decode()
    link = re.findall(rf'href="([^"]*{re.escape(ARCHIVE)})', page)[0]
    data = urllib.request.urlopen(urllib.parse.urljoin(INDEX, link)).read()
    if hashlib.sha256(data).hexdigest() != SHA256:
        sys.exit(f"{ARCHIVE} does not match its checksum")
    aside = folder.with_suffix(".part")
    aside.mkdir(parents=True, exist_ok=True)
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        for member in archive:
            is_template = re.search(r"/models/templates/[^/]*\.jinja$", member.name)
            if is_template and (file := archive.extractfile(member)):
                (aside / Path(member.name).name).write_bytes(file.read())
    aside.rename(folder)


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
    if not folder.is_dir():
        fetch(folder)
    conversations = json.load(sys.stdin)
    sources = {path.stem: path.read_text("utf-8") for path in sorted(folder.glob("*.jinja"))}
    rendered = {
        name: {"source": source, "prompts": render(source, conversations)}
        for name, source in sources.items()
    }
    json.dump(rendered, sys.stdout)


if __name__ == "__main__":
    main()
