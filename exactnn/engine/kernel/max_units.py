"""Maximum units. Candidate i wins where it exceeds the earlier candidates and is not below the later ones.

That set is convex, but the winners do not partition a cell by successive cuts. So the walk branches on
*who* wins, and then clips the cell by the winner's comparisons. A candidate still open may win.
"""

from exactnn.engine.kernel.bits import bit
from exactnn.engine.kernel.decorators import compiled, inlined
from exactnn.engine.kernel.signs import NOT_KNOWN, sign_of
from exactnn.engine.kernel.state import FIRST_GROUP, Program
from exactnn.engine.kernel.vectors import at
from exactnn.numbers.floats import Array

WINS, LOSES = -1, -2


@inlined
def group_range(program: Program, layer: int) -> tuple[int, int]:
    return program.layers[at(layer), FIRST_GROUP], program.layers[at(layer + 1), FIRST_GROUP]


@inlined
def comparison(first: int, candidates: int, one: int, other: int) -> int:
    """The rows z_i − z_j for i < j follow the candidates, ordered by j and then by i."""
    low, high = min(one, other), max(one, other)
    return first + candidates + high * (high - 1) // 2 + low


@inlined
def is_open(opens: Array, row: int) -> bool:
    return opens[row >> 6] & bit(row) != 0


@inlined
def close(opens: Array, start: int, stop: int) -> None:
    for row in range(start, stop):
        opens[row >> 6] &= ~bit(row)


@compiled
def standing(signs: Array, first: int, candidates: int, candidate: int) -> tuple[int, int]:
    """WINS or LOSES on the whole cell; or a comparison whose wall may cross it, and the winning side."""
    verdict, winning_side = WINS, 0
    for rival in range(candidates):
        if rival != candidate:
            row, side = comparison(first, candidates, candidate, rival), 1 if candidate < rival else -1
            sign = sign_of(signs, 0, row)
            if sign == NOT_KNOWN:
                verdict, winning_side = row, side
            elif (sign or 1) != side:
                return LOSES, 0
    return verdict, winning_side


@compiled
def settle_groups(groups: Array, signs: Array, opens: Array, sides: Array, winners: Array) -> int:
    """Close the candidates that lose, and the groups that have a winner, who is listed.

    Returns the number of winners; −1 if in some group nobody can win, so that the cell is a dead end.
    """
    found = 0
    for group in range(len(groups)):
        first, candidates = groups[group, 0], groups[group, 1]
        if is_open(opens, first + candidates):
            winner = _winner(signs, opens, sides, first, candidates)
            if winner == LOSES:
                return -1
            if winner >= 0:
                close(opens, first, first + candidates * (candidates + 1) // 2)
                sides[winner], winners[found] = 1, winner
                found += 1
    return found


@inlined
def _winner(signs: Array, opens: Array, sides: Array, first: int, candidates: int) -> int:
    """The winning row; LOSES if all lose; otherwise −1."""
    winner = LOSES
    for row in range(first, first + candidates):
        sides[row] = -1
        if is_open(opens, row):
            verdict, _ = standing(signs, first, candidates, row - first)
            if verdict == LOSES:
                close(opens, row, row + 1)
            elif winner < 0:
                winner = row if verdict == WINS else -1
    return winner


@compiled
def next_contest(groups: Array, opens: Array) -> tuple[int, int, int]:
    """The first undecided group, its first open candidate's row, and how many are open; or group −1."""
    for group in range(len(groups)):
        leader, count = 0, 0
        for row in range(groups[group, 0] + groups[group, 1] - 1, groups[group, 0] - 1, -1):
            if is_open(opens, row):
                leader, count = row, count + 1
        if count:
            return group, leader, count
    return -1, 0, 0
