"""Texts that are as hard on the detector as their length allows."""


def repeating(piece):
    def write(rng, size):
        pieces, length = [], 0
        while length < size:
            pieces.append(piece(rng, len(pieces)))
            length += len(pieces[-1])
        return "".join(pieces)[:size]

    return write


def word(rng):
    return "".join(rng.choices("bcdfgklmnprt", k=5))


HOSTILE = {
    "Amounts, all changed": repeating(
        lambda rng, n: f"Shop {n} took ${rng.randrange(10**6)} in total, up {rng.randrange(99)}%. "
    ),
    "Dates": repeating(
        lambda rng, n: (
            f"{rng.randint(1900, 2099)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}, "
        )
    ),
    "Bare numbers": repeating(lambda rng, n: f"{rng.randrange(10**4)} "),
    "One word of digits and commas": repeating(lambda rng, n: f"{rng.randrange(1000):03},"),
    "Hedges, negations and names": repeating(
        lambda rng, n: (
            f"Some say {word(rng).title()} may not have approved all {word(rng)} refunds, "
            f"and sales {rng.choice(['rose', 'fell'])} because I deployed it. "
        )
    ),
    "JSON records": repeating(
        lambda rng, n: f'{{"id":"A{n}","total":{rng.randrange(999)},"paid":{rng.random() < 0.5}}},'
    ),
    "Unclosed JSON": repeating(lambda rng, n: f'{{"{word(rng)}":['),
    "A Markdown table": repeating(
        lambda rng, n: f"| {word(rng)} | {rng.randrange(999)} |\n" if n else "| A | B |\n|-|-|\n"
    ),
}
