"""Finding the target inside a NumPyro model function, without running its sites."""

from collections.abc import Callable
from typing import Any

from numpyro.primitives import Messenger

from jdiff.binary.target import TARGET_MESSAGE, Target
from jdiff.errors import InputError


def capture(model: Callable, args: tuple, kwargs: dict | None) -> Target:
    """The target that a NumPyro model function declares, given whatever else it samples."""
    handler = _Capture()
    with handler:
        model(*args, **(kwargs or {}))
    if len(handler.targets) != 1:
        raise InputError("The model function must call exactly one jdiff.binary.Model, with y.")
    return handler.targets[0]


class _Capture(Messenger):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[Target] = []

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == TARGET_MESSAGE:
            self.targets.append(msg["value"])
            msg["taken"] = True
        elif msg["type"] == "sample" and msg["value"] is None:
            raise InputError(
                f"BinaryGibbs does not sample {msg['name']!r}. Give that site to another block "
                "of numpyro.infer.Gibbs."
            )
