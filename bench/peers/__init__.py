"""What compare.py needs of a library that it times beside ours."""
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Optional, Protocol

Call = Callable[[], Any]


@dataclass
class Task:
    """A row of the benchmark."""
    twin: str  # the name of an op or a model
    attrs: dict[str, Any]
    inputs: Path  # an .npz of arrays named ROLE.INDEX, in Tapegrad's layouts
    is_training: bool
    has_gradients: bool  # of an op, with its own result as dy


class Peer(Protocol):
    name: str
    version: str

    def prepare(self, task: Task) -> Optional[Call]:
        """A call that gives the op's result, its first gradient or the step's loss, if there is a twin."""

    def size_of(self, result: Any) -> float:
        """The Euclidean norm."""
