"""Models whose schemas pydantic writes, and whose answers it validates.

With no argument, prints the schemas by name. With `validate`, reads a JSON list of
[name, text] pairs and fails at the first text that its model rejects. A name that
ends in `Checked` has rules that a grammar cannot always enforce.
"""

import json
import sys
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import StrEnum
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path
from typing import Annotated, Literal

from pydantic import UUID4, AnyUrl, Base64Bytes, BaseModel, Field, IPvAnyAddress

Short = Annotated[str, Field(max_length=6)]


class Colour(StrEnum):
    RED = "red"
    GREEN = "绿"


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: Annotated[int, Field(ge=1, le=9)]


class Dog(BaseModel):
    kind: Literal["dog", "puppy"] = "dog"
    name: Short | None = None


class Unions(BaseModel):
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]
    either: int | Short | list[bool] | None


class Records(BaseModel):
    by_colour: dict[Colour, int]
    by_name: dict[str, bool]
    pair: tuple[int, Colour]


class Decimals(BaseModel):
    plain: Decimal
    price: Annotated[Decimal, Field(max_digits=5, decimal_places=2)]
    digits: Annotated[Decimal, Field(max_digits=4)]
    places: Annotated[Decimal, Field(decimal_places=3)]


class Times(BaseModel):
    day: date
    moment: datetime
    clock: time
    span: timedelta


class Formats(BaseModel):
    path: Path
    blob: bytes


class Link(BaseModel):
    link: AnyUrl


class Codes(BaseModel):
    id: UUID4
    encoded: Base64Bytes
    old: IPv4Address
    new: IPv6Address
    any: IPvAnyAddress
    code: Annotated[str, Field(pattern=r"^\d{3}-\w{2}.$")]


class Tree(BaseModel):
    label: Colour
    children: Annotated[list["Tree"], Field(max_length=1)] = []


class LargeBounds(BaseModel):
    signed: Annotated[int, Field(ge=-(2**63), le=2**63 - 1)]
    unsigned: Annotated[int, Field(ge=2**63 - 10**6, le=2**64 - 1)]
    items: Annotated[list[bool], Field(max_length=2000)]
    text: Annotated[str, Field(max_length=2**31 - 1)]


class FractionsChecked(BaseModel):
    share: Annotated[float, Field(gt=0, lt=1)]
    wide: Annotated[float, Field(ge=-sys.float_info.max, le=sys.float_info.max)]
    amount: Annotated[Decimal, Field(gt=0, max_digits=6, decimal_places=2)]
    dozen: Annotated[int, Field(multiple_of=12)]


class SetsChecked(BaseModel):
    tags: set[Short]
    counts: dict[Annotated[str, Field(pattern=r"^[a-z]{2}$")], int]


MODELS: dict[str, type[BaseModel]] = {
    model.__name__: model
    for model in (
        Unions,
        Records,
        Decimals,
        Times,
        Formats,
        Link,
        Codes,
        Tree,
        LargeBounds,
        FractionsChecked,
        SetsChecked,
    )
}

if sys.argv[1:] == ["validate"]:
    for name, text in json.load(sys.stdin.buffer):
        MODELS[name].model_validate_json(text)
else:
    print(json.dumps({name: m.model_json_schema() for name, m in MODELS.items()}))
