"""Messages that name options. Each front has its own names for them, so they stay data within the text."""

from collections.abc import Callable
from typing import NamedTuple, Self


class Remedy(NamedTuple):
    """What a message tells the user to pass or to call."""

    option: str
    value: object  # `...` for one that the user must choose, and `None` where the option is only named
    owner: str  # the class that takes the option, if the call itself does not
    python: str  # how the library spells it


class Message(str):
    """Reads as the library spells it. Join it to other text with `+`: an f-string keeps only that text.

    >>> message = "read such files with " + option("labels", "multi")
    >>> message, spelled(message, lambda remedy: f"--{remedy.option} {remedy.value}")
    ('read such files with labels="multi"', 'read such files with --labels multi')
    """

    parts: tuple[str | Remedy, ...]

    def __new__(cls, *parts: str | Remedy) -> Self:
        text = "".join([part.python if isinstance(part, Remedy) else part for part in parts])
        message = str.__new__(cls, text)
        message.parts = parts
        return message

    def __add__(self, other: str) -> "Message":
        return _joined(self, other)

    def __radd__(self, other: str) -> "Message":
        return _joined(other, self)


def option(name: str, value: object = None, of: str = "") -> Message:
    """As `num_features`, `encoding=`, `labels="multi"` or, as an option `of` a class, `Csv(decimal=',')`."""
    text = name
    if value is ...:
        text += "="
    elif isinstance(value, str) and not of:
        text += f'="{value}"'
    elif value is not None:
        text += f"={value!r}"
    return Message(Remedy(name, value, of, f"{of}({text})" if of else text))


def call(name: str, phrase: str) -> Message:
    """A `phrase` that points to the function or class `name`, for which a front may have a command."""
    return Message(Remedy(name, None, "sparsefeed", phrase))


def remedies(message: str) -> list[Remedy]:
    return [part for part in _parts(message) if isinstance(part, Remedy)]


def spelled(message: str, spell: Callable[[Remedy], str]) -> str:
    """The message in a front's words. Users' text is never among the remedies, so it stays as it is."""
    parts: list[str | Remedy] = []
    for part in _parts(message):
        parts += _parts(spell(part)) if isinstance(part, Remedy) else [part]
    return Message(*parts)


def _joined(first: str, second: str) -> Message:
    """The text is not made anew from the parts, since a check may give millions of messages."""
    message = str.__new__(Message, str.__add__(first, second))
    message.parts = _parts(first) + _parts(second)
    return message


def _parts(message: str) -> tuple[str | Remedy, ...]:
    return message.parts if isinstance(message, Message) else (message,)
