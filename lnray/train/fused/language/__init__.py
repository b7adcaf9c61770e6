"""A few words for writing vectorised loops in Python, which LLVM then compiles. Nothing here knows about networks.

LLVM comes in llvmlite, the wheel that Numba is built on, so users need no compiler. Numba itself is passed over because
it decides which loops to vectorise and what to keep in registers: the same step took twice as long with it, and ten
times as long to compile, which a sweep pays for each shape of network.

Start with the example in `program`.
"""
