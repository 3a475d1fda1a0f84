"""A spec with the comments of its draft."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from sparsefeed.errors import printable
from sparsefeed.spec.spec import Spec

_HEADING = "A draft: check each feature's kind, and remove those that you do not want."


class Comment(NamedTuple):
    """`feature` is `None` for a comment on the whole table, or on a column that was left out."""

    feature: str | None
    text: str


class Draft(Spec):
    """A `Spec` like any other, which also has `comments` and writes them into its TOML."""

    comments: tuple[Comment, ...]

    def __init__(self, comments: Iterable[Comment], *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        vars(self)["comments"] = tuple(comments)

    def to_toml(self, spell: Callable[[str], str] = str) -> str:
        """`spell` words a comment's options as a front has them."""
        lines: dict[str | None, str] = {None: f"# {_HEADING}\n"}
        for feature, text in self.comments:
            lines[feature] = lines.get(feature, "") + f"# {printable(spell(text))}\n"
        paragraphs = super().to_toml().split("\n\n")  # the last are the features, and no text has a line end
        for place, name in enumerate(self.features, len(paragraphs) - len(self.features)):
            paragraphs[place] = lines.get(name, "") + paragraphs[place]
        return lines[None] + "\n" + "\n\n".join(paragraphs)

    def __reduce__(self) -> tuple[object, ...]:
        """As a plain spec, so that a pickle names nothing that may move."""
        return object.__new__, (Spec,), self.__getstate__()
