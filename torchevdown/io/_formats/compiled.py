"""Running a compiled decoder over runs of words, to fill blocks."""

from collections.abc import Iterable, Iterator

import numpy as np

from torchevdown.io._blocks import BLOCK_EVENTS, EVENT_DTYPE, Block, Findings
from torchevdown.io._errors import EventFileError


def decoded_blocks(
    encoding: str,
    runs: Iterable[tuple[np.ndarray, float]],
    findings: Findings,
    time_offset: int = 0,
    is_old_variant: bool = False,
) -> Iterator[Block]:
    """`runs` are the words, each with the fraction of the file read after it."""
    from torchevdown.io._formats import kernels  # Numba is slow to import, and a header needs none.

    decode = getattr(kernels, f"decode_{encoding}")
    state = kernels.initial_state(time_offset, is_old_variant)
    room = BLOCK_EVENTS + kernels.MAX_EVENTS_PER_WORD
    events, count, made, read = np.empty(room, EVENT_DTYPE), 0, 0, 0.0

    def block(progress: float) -> Block:
        filled = events[:count]
        width, height, in_order = kernels.summarize(filled)
        # A view of a few events would keep the whole buffer alive.
        kept = filled if count >= BLOCK_EVENTS else filled.view(np.uint8).copy().view(EVENT_DTYPE)
        return Block(kept, (width, height), in_order, progress)

    for words, read_after in runs:
        done = 0
        while done < len(words):
            used, new = decode(words[done:], state, events[count:])
            done, count, made = done + used, count + new, made + new
            findings.words += used
            findings.unknown_words = int(state[kernels.UNKNOWN])
            if count >= BLOCK_EVENTS:
                yield block(read + (read_after - read) * done / len(words))
                events, count = np.empty(room, EVENT_DTYPE), 0
        read = read_after
    findings.unplaced_words = int(state[kernels.UNPLACED])
    findings.extras["trigger"] += int(state[kernels.TRIGGERS])
    if findings.unplaced_words and not made:
        raise EventFileError("is corrupt, or in another format: no event has a time and a row")
    if count:
        yield block(1.0)
