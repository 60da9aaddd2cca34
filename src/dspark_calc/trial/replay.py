"""Puts a steady load on a server: each user sends the next prompt as soon as the last is answered."""

import socket
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from itertools import chain
from queue import Empty, SimpleQueue

from dspark_calc.trial.bench import FEWEST_PROMPTS, TimeIsUp
from dspark_calc.trial.endpoint import Answer, Endpoint, RunFailed, hang_up

Request = Mapping[str, object]
_TICK_SECONDS = 0.2
_SECONDS_BETWEEN_USERS = 0.004
"""Users who start together also end together, and then wait for each other to be read and timed."""


def replay(
    endpoint: Endpoint,
    requests: Sequence[Request],
    users: int,
    *,
    fillers: Iterable[Request] = (),
    is_enough: Callable[[list[Answer]], bool] = lambda _answers: False,
    tick: Callable[[], None] = lambda: None,
) -> list[Answer]:
    """The answers to the first requests, in their order: all, or as many as `is_enough` asks for.

    `fillers` keep the load up until the last request is answered, and are not counted. `tick` may raise to stop it.
    When the time is up, the answers so far count if they are enough for an interval.
    """
    waiting = enumerate(chain(requests, fillers if users > 1 else ()))
    arrived: SimpleQueue[tuple[int, Answer | RunFailed]] = SimpleQueue()
    streams: set[socket.socket] = set()
    lock, is_over = threading.Lock(), threading.Event()

    def ask(request: Request) -> Answer:
        with closing(endpoint.connect()) as connection:
            try:
                connection.connect()
            except OSError as error:
                raise RunFailed(f"The server took no request: {error}.") from None
            streams.add(stream := connection.sock)
            try:
                if is_over.is_set():
                    raise RunFailed("The run is over.")
                return endpoint.ask(connection, request)
            finally:
                streams.discard(stream)

    def user() -> None:
        while not is_over.is_set():
            with lock:
                number, request = next(waiting, (0, None))
            if request is None:
                break
            try:
                arrived.put((number, ask(request)))
            except RunFailed as failure:
                arrived.put((number, failure))
                break

    answers: list[Answer] = []
    early: dict[int, Answer] = {}
    try:
        for _ in range(users):
            threading.Thread(target=user, daemon=True).start()
            time.sleep(_SECONDS_BETWEEN_USERS)
        ticked = time.monotonic()
        while len(answers) < len(requests):
            if time.monotonic() > ticked + _TICK_SECONDS:
                tick()
                ticked = time.monotonic()
            try:
                number, answer = arrived.get(timeout=_TICK_SECONDS)
            except Empty:
                continue
            if isinstance(answer, RunFailed):
                raise answer
            early[number] = answer
            while len(answers) < len(requests) and len(answers) in early:
                answers.append(early.pop(len(answers)))
                if is_enough(answers):
                    return answers
        return answers
    except TimeIsUp:
        if len(answers) < max(users, FEWEST_PROMPTS):
            raise
        return answers
    finally:
        is_over.set()
        for stream in streams.copy():
            hang_up(stream)
