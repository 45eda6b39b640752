"""Files: ONNX networks, pictures, weights and checkpoints.

A file that cannot be read or written, or does not hold what it should, is an OSError that names
it. A file is replaced whole or not at all.
"""

from ._images import *
from ._onnx import *
from ._state import *
