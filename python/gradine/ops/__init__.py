"""Kernels: one call each, on arrays that the caller owns.

Inputs are DLPack arrays at any strides, and are never copied on the way in. Each result has a
keyword, such as `y` or `dx`, that says where it goes:

    an array             written there, in that array's strides and type
    accumulate(array)    added to what is there
    None or False        made if the result is required, and skipped if it is optional
    True                 made
    a shape              made with that shape, which some gradients need
    make(...)            made with a shape, a type, a layout or a device

A call returns its result, or a named tuple of several with None for those that were skipped.
`gradine.scope` sets the threads and the precision. The GIL is released while a kernel runs.
"""

from ._call import accumulate as accumulate
from ._call import make as make
from ._generated import *
from ._irregular import *
