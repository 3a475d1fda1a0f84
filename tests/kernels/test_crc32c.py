import os
import random
import subprocess
import sys

import numpy as np
from tf_example_fuzzing import checksum, framed

from sparsefeed.kernels.formats.tf_records import failed_checksums, whole_records


def test_the_reference_gives_the_check_value_of_crc32c():
    masked = (int.from_bytes(checksum(b"123456789"), "little") - 0xA282EAD8) % 2**32
    assert (masked << 15 | masked >> 17) % 2**32 == 0xE3069283


def test_every_length_passes_and_every_changed_byte_fails():
    rng = random.Random(0)
    data = framed(*(rng.randbytes(size) for size in range(70)))
    text = np.frombuffer(data + bytes(8), np.uint8).copy()
    records, stop, _ = whole_records(text, 0, len(data))
    assert (records.size, stop) == (70, len(data))
    assert not failed_checksums(records).any()
    for row in range(70):
        for at in range(records.starts[row], records.ends[row] + 4):
            text[at] ^= 1
            assert np.flatnonzero(failed_checksums(records)).tolist() == [row]
            text[at] ^= 1


def test_a_processor_without_the_instruction():
    program = "import test_crc32c as t; t.test_every_length_passes_and_every_changed_byte_fails()"
    paths = os.pathsep.join([os.path.dirname(__file__), *sys.path])
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "PYTHONPATH": paths}
    subprocess.run([sys.executable, "-c", program], env=os.environ | generic, check=True)
