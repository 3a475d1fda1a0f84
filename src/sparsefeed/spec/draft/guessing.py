"""How to read a column, judged by its name and some of its cells."""

import re
from collections import Counter
from collections.abc import Collection

from sparsefeed.errors import INT64_MAX, quoted
from sparsefeed.remedies import option
from sparsefeed.spec.draft import lists, names, times
from sparsefeed.spec.draft.guess import Guess
from sparsefeed.spec.draft.names import Hint
from sparsefeed.spec.draft.numbers import MANY, RARE, Numbers, decorated, may_be_measures
from sparsefeed.spec.draft.sample import NO_TEXT, Sample, markers_among, trimmed
from sparsefeed.spec.kinds.key_value import KeyValue
from sparsefeed.spec.kinds.numeric import Numeric
from sparsefeed.spec.kinds.sequence import Sequence
from sparsefeed.spec.kinds.vocabulary import Vocabulary
from sparsefeed.tables.csv_layout import WHOLE_FLOAT

CATEGORICAL, NUMERIC = "categorical", "numeric"

Delimiter = str | list[str] | None

_MAX_STEPS = 512
_CYCLES = {"hour", "day", "month", "week", "quarter", "season"}  # whose small numbers are categories
_JSON = "its cells are JSON; save the table as JSON Lines or Parquet, whose fields are read."
_NO_ORDER = "Trees and LIBSVM take no sequence, so drop it for those."


def guess_column(sample: Sample, stated: str | None) -> Guess:
    """`stated` is `CATEGORICAL` or `NUMERIC`, if the user has said which."""
    own_type = names.stated_type(sample.name) or ""
    stated = stated or {"token": CATEGORICAL, "float": NUMERIC}.get(own_type.removesuffix("_seq"))
    if not sample.variety:
        unread = f"no kind reads its type, {sample.unreadable}; convert it to numbers or text."
        return Guess(None, unread if sample.unreadable else "it is empty.")
    if sample.keys:
        return _key_value(sample.keys)
    if sample.lists:
        singles = Counter({(text,): count for text, count in sample.texts.items()})
        return _from_lists(sample, sample.lists + singles, None, stated)
    if own_type.endswith("_seq"):
        cells = lists.some_cells(sample)
        delimiter = " " if " " in "".join(cells) else lists.find_delimiter(sample, cells) or " "
        return _from_lists(sample, lists.split(sample, delimiter), delimiter, stated)
    numbers = Numbers.of(sample)
    if numbers.fill_the_column or (stated == NUMERIC and numbers.stray_share < 0.5):
        return _from_numbers(sample, numbers, stated)
    if not stated and all(trimmed(text).lower() in {"", *NO_TEXT} for text in sample.texts):
        return Guess(None, f"it has only {', '.join(map(quoted, sample.texts))}, for no value.")
    if not numbers.texts and not numbers.strays and stated != NUMERIC:  # such as + and -
        return _tokens(sample)
    if own_type == "token" and stated == CATEGORICAL:
        return _tokens(sample)
    return _from_texts(sample, numbers, stated)


def _from_texts(sample: Sample, numbers: Numbers, stated: str | None) -> Guess:
    cells = lists.some_cells(sample)
    guess = times.from_texts(sample)
    if not guess and (reason := _JSON if lists.are_json(cells) else decorated(sample.texts)):
        guess = Guess(None, reason)
    if guess:
        return _tokens(sample) if stated == CATEGORICAL else guess
    if not stated and may_be_measures(cells):
        doubt = f"Taken for tokens; if {quoted(cells[0])} is a quantity, save it as a plain number."
        return _tokens(sample)._replace(comment=doubt)
    if stated != CATEGORICAL and (pairs := lists.find_pairs(cells)):
        return _key_value(pairs.keys, pairs.between, pairs.within, markers_among(sample.texts))
    delimiter = lists.brackets(cells) or lists.find_delimiter(sample, cells)
    if delimiter:
        return _from_lists(sample, lists.split(sample, delimiter), delimiter, stated)
    if stated == NUMERIC:
        example = next(iter(cells or sample.texts))
        return Guess(None, f"it is to be numeric, but has cells such as {quoted(example)}.")
    if not stated and len(numbers.texts) > MANY and numbers.stray_share < 0.5 and numbers.unusual_markers:
        doubt = f"Taken for tokens, because of {quoted(numbers.strays[0])}; to take that for no value, pass "
        return _tokens(sample)._replace(comment=doubt + option(NUMERIC, sample.name) + ".")
    return _tokens(sample)


def _from_numbers(sample: Sample, numbers: Numbers, stated: str | None) -> Guess:
    name = sample.name
    if stated == CATEGORICAL:
        return _codes(sample, numbers)
    time = times.from_numbers(name, numbers)
    if stated == NUMERIC and time and names.stated_type(name):
        return _quantities(numbers, 'It looks like a time; a "time" feature gives its hour or weekday.')
    if stated == NUMERIC:
        return _quantities(numbers)
    return time or _ids_or_quantities(sample, numbers)


def _ids_or_quantities(sample: Sample, numbers: Numbers) -> Guess:
    """By the name if that tells, and else by the values."""
    name = sample.name
    hint = names.hint(name)
    is_named_id = hint in (Hint.ID, Hint.THING)
    or_numeric = "; for quantities, pass " + option(NUMERIC, name) + "."
    if is_named_id and all(map(WHOLE_FLOAT.fullmatch, numbers.texts)):  # also those that have lost digits
        return _codes(sample, numbers)
    if is_named_id and numbers.rounded:
        reason = f"ids such as {quoted(numbers.rounded)} have lost digits; export them again, as text."
        return Guess(None, reason)
    or_codes = "Taken for quantities; for codes, pass " + option(CATEGORICAL, name) + "."
    if hint is Hint.ID and not numbers.are_whole and not numbers.are_flags:  # such as version 1.10
        return _quantities(numbers, or_codes)
    if not numbers.are_whole or hint is Hint.QUANTITY or (numbers.are_flags and hint is not Hint.ID):
        return _quantities(numbers)
    if hint is Hint.THING and numbers.fall_off:
        return _codes(sample, numbers)._replace(comment="Taken for ids, by the name" + or_numeric)
    is_cyclic = _CYCLES.intersection(names.words(name)) and set(numbers.values) <= set(range(54))
    if is_named_id or is_cyclic or numbers.cannot_be_quantities:
        return _codes(sample, numbers)
    if sign := numbers.sign_of_ids():
        return _codes(sample, numbers)._replace(comment=f"Taken for ids, as {sign}" + or_numeric)
    return _quantities(numbers, or_codes if numbers.may_be_codes else "")


def _quantities(numbers: Numbers, doubt: str = "") -> Guess:
    unusual = numbers.unusual_markers
    if numbers.may_have_thousands:
        doubt = "Its points are taken for decimal points; if they separate thousands, save it without."
    doubt = f"Taken for no value: {', '.join(map(quoted, unusual))}." if unusual else doubt
    return Guess(Numeric(missing=sorted(numbers.markers + unusual)), doubt, numbers.has_long_tail)


def _codes(sample: Sample, numbers: Numbers, delimiter: Delimiter = None) -> Guess:
    """Floats and booleans are read as integers, so that `7.0` has the id of a request's `7`."""
    are_floats = any(map(WHOLE_FLOAT.fullmatch, numbers.texts)) and not (numbers.values % 1).any()
    if sample.has_spelling and not are_floats:
        return _tokens(sample, delimiter, numbers.markers)
    missing = numbers.markers + numbers.unusual_markers
    return Guess(Vocabulary(delimiter=delimiter, dtype="int64", missing=sorted(missing)))


def _tokens(sample: Sample, delimiter: Delimiter = None, markers: Collection[str] = ()) -> Guess:
    tokens = set(map(trimmed, sample.texts))
    feature = Vocabulary(
        delimiter=delimiter,
        strip=True if tokens != sample.texts.keys() else None,
        dtype="text" if any(map(WHOLE_FLOAT.fullmatch, tokens)) else None,  # else `7.0` may be refused
        missing=sorted({*markers, *(token for token in tokens if token.lower() in NO_TEXT)}),
    )
    return Guess(feature)


def _from_lists(sample: Sample, rows: lists.Lists, delimiter: Delimiter, stated: str | None) -> Guess:
    items = sample.of_items(rows)
    if not items.texts:
        return Guess(None, "its lists are empty.")
    numbers = Numbers.of(items)
    markers = [marker for marker in markers_among(sample.texts) if marker.strip("[]{}()")]
    numbers = numbers._replace(markers=sorted({*numbers.markers, *markers}))
    doubt = _doubt_on_tokens(sample.name, delimiter)
    if not numbers.fill_the_column:
        guess = _tokens(items, delimiter, [marker for marker in markers if marker.lower() in NO_TEXT])
    elif measures := _measures(sample.name, rows, numbers, delimiter, stated):
        return measures._replace(comment=_doubt_on_commas(sample, delimiter) or measures.comment)
    else:
        guess = _codes(items, numbers, delimiter)
        if not stated and not names.hint(sample.name) and len(numbers.texts) <= MANY:
            doubt = "Taken for ids; for quantities, pass " + option(NUMERIC, sample.name) + "."
    doubt = _doubt_on_commas(sample, delimiter) or doubt
    return guess._replace(comment=doubt, is_list=True)


def _measures(
    name: str, rows: lists.Lists, numbers: Numbers, delimiter: Delimiter, stated: str | None
) -> Guess | None:
    """A vector or a sequence, unless the numbers in these lists are ids."""
    lengths: Counter[int] = Counter()
    for row, count in rows.items():
        lengths[len(row)] += count
    [(length, count)] = lengths.most_common(1)
    is_fixed = count >= (1 - RARE) * lengths.total()
    steps = min(max(lengths), _MAX_STEPS)
    hint = names.hint(name)
    if stated == CATEGORICAL:
        return None
    if not stated and hint is Hint.TIME and (guess := times.from_numbers(name, numbers)) and guess.feature:
        return Guess(Sequence(guess.feature, steps, delimiter=delimiter), _NO_ORDER)
    if not stated and numbers.are_whole and hint is not Hint.QUANTITY:
        are_floats = hint not in (Hint.ID, Hint.THING) and all("." in text for text in numbers.texts)
        fill_places = length > len(numbers.texts) and len(rows) > MANY  # as flags and counts do
        if not (is_fixed and (are_floats or fill_places)):
            return None
    if is_fixed:
        return Guess(Numeric(length=length, delimiter=delimiter, missing=numbers.markers))
    feature = Sequence(Numeric(missing=numbers.markers), steps, delimiter=delimiter)
    return Guess(
        feature,
        f"The lists differ in length, and the last {steps} items stay. " + _NO_ORDER,
        numbers.has_long_tail,
    )


def _doubt_on_commas(sample: Sample, delimiter: Delimiter) -> str:
    if delimiter != "," or names.names_a_history(sample.name):
        return ""
    if not Numbers.of(Sample(sample.name, ",", sample.texts)).are_alone:
        return ""
    return "If these are numbers and not lists, pass " + option("decimal", ",", of="Csv") + "."


def _doubt_on_tokens(name: str, delimiter: Delimiter) -> str:
    if names.names_a_history(name):
        return 'The order is not kept; for that, make it a "sequence".'
    if delimiter == " " and not names.stated_type(name):
        return "Split at blanks; without the delimiter, each cell is one token."
    return ""


def _key_value(keys: set[str], between: str = ",", within: str = ":", missing: Collection[str] = ()) -> Guess:
    are_indices = all(re.fullmatch("[0-9]{1,8}", key) for key in keys)
    kind = "index" if are_indices else "hash"
    return Guess(KeyValue(INT64_MAX, between, within, keys=kind, missing=list(missing)))
