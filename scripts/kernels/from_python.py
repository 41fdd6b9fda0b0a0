"""Run the `main` of the shared library ./kernel from ten Python frames deep."""

import ctypes

FRAMES = 10


def descend(frames: int) -> int:
    """Call `main` below so many more frames, and return its status."""
    if frames > 1:
        return descend(frames - 1)
    arguments = (ctypes.c_char_p * 2)(b"kernel", None)
    return int(ctypes.CDLL("./kernel", ctypes.RTLD_GLOBAL).main(1, arguments))


# The module has a frame of its own.
raise SystemExit(descend(FRAMES - 1))
