"""Stands in for asyncio and pyodide.webloop, which Pyodide loads as it starts.

The page awaits nothing in Python, and with the real ones its download would pass its budget.
"""


def _initialize_event_loop() -> None:
    """Pyodide calls this as it starts."""


def get_event_loop() -> None:
    raise RuntimeError("This build of Python has no event loop.")
