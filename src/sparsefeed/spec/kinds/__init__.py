"""The kinds of feature, one to a module."""

from sparsefeed.spec.kinds.bucketized import Bucketized
from sparsefeed.spec.kinds.crossed import Crossed
from sparsefeed.spec.kinds.hashed import Hashed
from sparsefeed.spec.kinds.identity import Identity
from sparsefeed.spec.kinds.key_value import KeyValue
from sparsefeed.spec.kinds.numeric import Numeric
from sparsefeed.spec.kinds.vocabulary import Vocabulary

KINDS = {kind.kind: kind for kind in (Bucketized, Crossed, Hashed, Identity, KeyValue, Numeric, Vocabulary)}
