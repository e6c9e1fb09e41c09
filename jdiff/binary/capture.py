"""Finding the target inside a NumPyro model function, without running its sites."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from numpyro.primitives import Messenger, apply_stack

from jdiff.errors import InputError

if TYPE_CHECKING:
    from jdiff.binary.target import Target


def capture(model: Callable, args: tuple, kwargs: dict | None) -> "Target":
    """The target that a NumPyro model function declares, given whatever else it samples."""
    handler = _Capture()
    with handler:
        model(*args, **(kwargs or {}))
    if len(handler.targets) != 1:
        raise InputError("The model function must call exactly one jdiff.binary.Model, with y.")
    return handler.targets[0]


def is_captured(target: "Target") -> bool:
    """Hand `target` to the `capture` that is running, if there is one."""
    return bool(apply_stack({"type": "binary_target", "value": target}).get("taken"))


class _Capture(Messenger):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list["Target"] = []

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "binary_target":
            self.targets.append(msg["value"])
            msg["taken"] = True
        elif msg["type"] == "sample" and msg["value"] is None:
            raise InputError(
                f"BinaryGibbs does not sample {msg['name']!r}. Give that site to another block "
                "of numpyro.infer.Gibbs."
            )
