"""The one loop for waiting on a cluster or a process."""

import math
import time
from collections.abc import Iterator

_LONGEST_PAUSE_SECONDS = 5


def polls(timeout: float = math.inf, *, pause: float = 0.1, throttle: bool = False) -> Iterator[float]:
    """Yields the seconds elapsed: at once, then after each pause, until `timeout` has passed.

    `throttle` lengthens the pause after a slow iteration, for requests that load the API server.
    """
    start = time.monotonic()
    while True:
        began = time.monotonic()
        yield began - start
        if began - start >= timeout:
            return
        time.sleep(min(_LONGEST_PAUSE_SECONDS, pause + 4 * (time.monotonic() - began)) if throttle else pause)
