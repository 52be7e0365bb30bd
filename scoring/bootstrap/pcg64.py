"""The stream of `numpy.random.default_rng(seed).integers(0, bound)`, written plainly.

NumPy may change that method. A bundle must stay checkable for ever, so this is the definition.
"""

from collections.abc import Callable, Iterable, Iterator

MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
MASK_32, MASK_64, MASK_128 = 2**32 - 1, 2**64 - 1, 2**128 - 1


def seed_sequence(seed: int) -> list[int]:
    """The four 64-bit words that NumPy's SeedSequence derives from a seed."""
    words = [(seed >> shift) & MASK_32 for shift in range(0, max(seed.bit_length(), 128), 32)]
    scramble = _scrambler(0x43B0D7E5, 0x931E8875)
    pool = [scramble(word) for word in words[:4]]
    for source in range(4):
        for target in range(4):
            if target != source:
                pool[target] = _mix(pool[target], scramble(pool[source]))
    for word in words[4:]:
        for target in range(4):
            pool[target] = _mix(pool[target], scramble(word))
    scramble = _scrambler(0x8B51F9DD, 0x58F38DED)
    halves = [scramble(pool[index % 4]) for index in range(8)]
    return [low | high << 32 for low, high in zip(halves[::2], halves[1::2], strict=True)]


def states(seed: int) -> Iterator[int]:
    """The generator's state at each output."""
    first, second, third, fourth = seed_sequence(seed)
    increment = (third << 64 | fourth) * 2 + 1
    state = (increment + (first << 64 | second)) * MULTIPLIER + increment
    while True:
        state = (state * MULTIPLIER + increment) & MASK_128
        yield state


def outputs(seed: int) -> Iterator[int]:
    for state in states(seed):
        folded, turn = (state >> 64 ^ state) & MASK_64, state >> 122
        yield (folded >> turn | folded << 64 - turn) & MASK_64


def draws(seed: int, bound: int) -> Iterator[int]:
    """Whole numbers from 0 to `bound` - 1, for a bound under 2**32."""
    words = (word for output in outputs(seed) for word in (output & MASK_32, output >> 32))
    return bounded(words, bound)


def bounded(words: Iterable[int], bound: int) -> Iterator[int]:
    """Lemire's method: scale each word, and skip the few that would make some results likelier."""
    threshold = 2**32 % bound
    return (word * bound >> 32 for word in words if word * bound & MASK_32 >= threshold)


def _scrambler(constant: int, factor: int) -> Callable[[int], int]:
    def scramble(value: int) -> int:
        nonlocal constant
        value ^= constant
        constant = constant * factor & MASK_32
        value = value * constant & MASK_32
        return value ^ value >> 16

    return scramble


def _mix(first: int, second: int) -> int:
    value = (0xCA01F9DD * first - 0x4973F715 * second) & MASK_32
    return value ^ value >> 16
