import copy
import pickle

import pytest

import sparsefeed as sf
from sparsefeed.remedies import call, option, remedies, spelled

MESSAGE = (
    "pass " + option("encoding", ...) + " or " + option("decimal", ",", of="Csv") + call("fit", " to fit")
)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_remedies_survive_pickling(protocol):
    sent = MESSAGE, sf.ParseError(MESSAGE, line=3, token="x"), ValueError(MESSAGE)
    message, parse_error, value_error = pickle.loads(pickle.dumps(sent, protocol))
    for text in message, parse_error.reason, value_error.args[0], copy.deepcopy(MESSAGE):
        assert text == "pass encoding= or Csv(decimal=',') to fit"
        assert remedies(text) == remedies(MESSAGE) != []
    assert str(parse_error) == f"line 3: 'x': {MESSAGE}"


def test_text_that_only_looks_like_an_option_is_not_spelled():
    assert spelled("'qid=False': pass " + option("qid", False), lambda _: "it") == "'qid=False': pass it"
