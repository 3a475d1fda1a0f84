"""The kinds of feature, one to a module. Its line here gives a kind its names in `sparsefeed` and in TOML."""

from sparsefeed.spec.kinds.bucketized import Bucketized as Bucketized
from sparsefeed.spec.kinds.crossed import Column as Column
from sparsefeed.spec.kinds.crossed import Crossed as Crossed
from sparsefeed.spec.kinds.hashed import Hashed as Hashed
from sparsefeed.spec.kinds.identity import Identity as Identity
from sparsefeed.spec.kinds.key_value import KeyValue as KeyValue
from sparsefeed.spec.kinds.numeric import Numeric as Numeric
from sparsefeed.spec.kinds.sequence import Sequence as Sequence
from sparsefeed.spec.kinds.time import Time as Time
from sparsefeed.spec.kinds.vocabulary import Vocabulary as Vocabulary
