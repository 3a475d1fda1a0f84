"""What a column's name tells."""

import enum
import re

_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+")
_STATED_TYPE = re.compile(r"(.+):(token|float|token_seq|float_seq)")
_JOINED_ID = re.compile(r"([a-z]{2,}?)_?(ids?|code)")
_NO_IDS = re.compile(r".*(paid|valid|acid|[bg]rid|oid|fluid|liquid|humid|rapid|solid|lipid|kid)s?|[a-z]ids?")


class Hint(enum.Enum):
    ID = enum.auto()  # or a code
    THING = enum.auto()  # whose id the column may be
    QUANTITY = enum.auto()
    TIME = enum.auto()


_ID_WORDS = """id ids uid iid uuid guid idx code codes zip zipcode postcode postal hash sku token key isbn
    asin ean upc ip phone type category categories categorical cat cate sparse enum class status version"""
_THINGS = """user item movie product article song track artist album book video author ad advertiser adgroup
    campaign creative publisher site app device os browser channel slot shop store seller merchant brand
    customer member account session query doc document genre tag topic city country region state province
    district area gender sex occupation job education language platform source segment cluster group
    department aisle tab scene weekday dow dayofweek"""
_QUANTITIES = """count counts cnt num n total sum avg mean median min max std rate ratio pct percent share
    score rating ratings price cost amount amt fee fare revenue income salary balance budget spend value gain
    loss age year years days hours minutes seconds secs months weeks duration length len size width height
    weight depth distance quantity qty volume population views clicks likes votes plays visits purchases
    impressions followers rank level dense numeric bytes"""
_TIMES = "time timestamp ts date datetime dt day hour epoch unix at created updated when"
_HINTS = {
    word: hint
    for hint, words in zip(Hint, [_ID_WORDS, _THINGS, _QUANTITIES, _TIMES], strict=True)
    for word in words.split()
}
_COUNTING = {"num", "n", "count", "cnt", "total", "avg", "number"}  # first in a name, they decide
_ORDERED = {"seq", "sequence", "hist", "history", "recent", "last", "seen", "viewed", "watched"}
_LISTS = {"seq", "list", "ids", "tags", "tokens", "words", "keywords", "genres", "history"}


def words(name: str) -> list[str]:
    """Of a field's own name: `user.homeZip2` has `home` and `zip`."""
    own = bare(name).rpartition(".")[2]
    return [word.lower() for word in _WORD.findall(own) or _WORD.findall(name)]


def hint(name: str) -> Hint | None:
    """The last word that tells anything decides: `user_age` is a quantity, and `price_code` an id."""
    found = words(name)
    if found[1:] and found[0] in _COUNTING:
        return Hint.QUANTITY
    if re.fullmatch(r"C[0-9]+", name):  # as the click logs of Criteo and Avazu name their categories
        return Hint.ID
    for word in reversed(found):
        if word in _HINTS:
            # In `user_activity`, a thing only says whose the value is.
            return None if _HINTS[word] is Hint.THING and word != found[-1] else _HINTS[word]
        if _JOINED_ID.fullmatch(word) and not _NO_IDS.fullmatch(word):
            return Hint.ID
        if word.endswith(("type", "class")):
            return Hint.ID
        if word.endswith(("time", "date", "stamp")):
            return Hint.TIME
    return None


def names_a_thing(name: str) -> bool:
    """As `user_id` and `item` do, and `id`, `row` or `impression_id` do not."""
    return any(_HINTS.get(word.removesuffix("id")) is Hint.THING for word in words(name))


def names_a_list(name: str) -> bool:
    return not _LISTS.isdisjoint(words(name)[-1:])


def names_a_history(name: str) -> bool:
    return not _ORDERED.isdisjoint(words(name))


def stated_type(name: str) -> str | None:
    """As in RecBole's `title:token_seq`."""
    found = _STATED_TYPE.fullmatch(name)
    return found[2] if found else None


def bare(name: str) -> str:
    """Without a stated type."""
    return name.rpartition(":")[0] if stated_type(name) else name
