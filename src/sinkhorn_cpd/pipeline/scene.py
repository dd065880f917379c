"""What the two clouds are, decided once."""

from ..recipes.base import Problem


class Scene:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
