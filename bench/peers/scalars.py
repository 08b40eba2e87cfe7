"""The twins of bench/science.c that are loops of scalars, for any library that has sin, cos and a fold."""
from typing import Any, Callable

NAMES = ("cartpole", "predators")
State = list[Any]


class Scalars:
    def __init__(self, math: Any, fold: Callable[[Callable[[State, Any], State], State, Any], State]) -> None:
        self.math, self.fold = math, fold

    def cartpole(self, forces: Any) -> Any:
        def push(state: State, force: Any) -> State:
            x, v, angle, spin, cost = state
            s, c = self.math.sin(angle), self.math.cos(angle)
            a = (force + 0.2 * s * (0.6 * spin ** 2 - 9.81 * c)) / (1 + 0.2 * s ** 2)
            return [x + 0.01 * v, v + 0.01 * a, angle + 0.01 * spin, spin + (9.81 * s - a * c) / 60,
                    cost + x ** 2 - c + 0.1 * force ** 2]
        return self.fold(push, [0.0, 0.0, 2.0, 0.0, 0.0], forces)[-1]

    def predators(self, k: Any, counts: Any) -> Any:
        def advance(state: State, count: Any) -> State:
            at = end = state[:2]
            for node, weight in zip((0.02, 0.02, 0.04, 0), (0.04 / 6, 0.04 / 3, 0.04 / 3, 0.04 / 6)):
                slopes = [at[0] * (k[0] - k[1] * at[1]), at[1] * (k[3] * at[0] - k[2])]
                end = [y + weight * slope for y, slope in zip(end, slopes)]
                at = [y + node * slope for y, slope in zip(state, slopes)]
            return [*end, state[2] + (end[1] - count) ** 2]
        return self.fold(advance, [2.0, 1.0, 0.0], counts)[-1]
