"""The ways in which a trial's release breaks a server. The replayed agent does not react."""

import json
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from .corpora import Call, Json, Session

KEPT_ITEMS, KEPT_CHARACTERS = 3, 1000


@dataclass(frozen=True)
class Break:
    name: str
    # The symptoms that count as naming it.
    symptoms: str
    # `None` for all.
    tool: str | None
    # Gives `None` for a call that is no longer made.
    change: Callable[[Call], Call | None]

    def apply(self, call: Call) -> Call | None:
        return self.change(call) if self.tool in (None, call.tool) else call


def value_of(call: Call) -> Any:
    with suppress(ValueError):
        return None if call.is_error else json.loads(call.text)
    return None


def items_in(value: Any) -> list[Any]:
    """The result itself if it is a list, or else the longest list at its top."""
    members = value.values() if isinstance(value, dict) else [value]
    return max((it for it in members if isinstance(it, list)), key=len, default=[])


def records_in(value: Any) -> list[Json]:
    records = [it for it in items_in(value) if isinstance(it, dict)]
    return records or ([value] if isinstance(value, dict) else [])


def editing(edit: Callable[[Any], object]) -> Callable[[Call], Call]:
    def change(call: Call) -> Call:
        value = value_of(call)
        edit(value)
        if value == value_of(call):
            return call
        is_spaced, is_indented = '": ' in call.text, "\n" in call.text[:3]
        separators = None if is_spaced else (",", ":")
        text = json.dumps(value, indent=2 if is_indented else None, separators=separators)
        return replace(call, text=text)

    return change


def failing(text: str, strikes: Callable[[Call], bool]) -> Callable[[Call], Call]:
    return lambda call: replace(call, text=text, is_error=True) if strikes(call) else call


def is_unlucky(call: Call) -> bool:
    return zlib.crc32(repr(call).encode()) % 10 < 3


def cut_list(value: Any) -> None:
    del items_in(value)[KEPT_ITEMS:]


def breaks_of(sessions: list[Session]) -> Iterator[Break]:
    """Each is aimed at the tool, the argument or the field that is most in use."""
    good = [call for session in sessions for call in session.calls if not call.is_error]
    uses = Counter(call.tool for call in good)
    if not uses:
        return
    busiest = uses.most_common(1)[0][0]
    crash = "AttributeError: 'NoneType' object has no attribute 'rows'"
    yield Break("dead", "error", busiest, failing(crash, lambda _: True))
    yield Break("flaky", "error", busiest, failing("503 Service Unavailable", is_unlucky))
    yield Break(
        "empty", "empty size shape", busiest, lambda it: it if it.is_error else replace(it, text="")
    )
    yield Break(
        "cut text", "size shape", None, lambda it: replace(it, text=it.text[:KEPT_CHARACTERS])
    )

    sent = Counter((call.tool, name) for call in good for name in call.arguments)
    optional = [pair for pair, count in sent.most_common() if count < uses[pair[0]]]
    if optional:
        tool, argument = optional[0]
        refusal = failing(f"Unexpected parameter: {argument}", lambda it: argument in it.arguments)
        yield Break("refused", "error", tool, refusal)

    values = [(call.tool, value_of(call)) for call in good]
    fields = Counter((tool, name) for tool, it in values for name in (records_in(it) or [{}])[0])
    if fields:
        tool, field = fields.most_common(1)[0][0]
        drop = editing(lambda value: [it.pop(field, None) for it in records_in(value)])
        yield Break("lost field", "shape", tool, drop)
    long = Counter(tool for tool, it in values if len(items_in(it)) >= 2 * KEPT_ITEMS)
    if long:
        yield Break("cut list", "size empty", long.most_common(1)[0][0], editing(cut_list))
    if len(uses) > 1:
        yield Break("removed", "contract", uses.most_common()[len(uses) // 2][0], lambda _: None)
