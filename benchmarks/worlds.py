"""Seeded graphs whose truth is complete: worlds whose rules hold only most of the time, and a random graph."""

import numpy as np
import pandas as pd

from kglib.columns import PARTS


def noisy_world(seed, exceptions, people=2500):
    """Where a rule fails, `exceptions` says what stands instead: `other` answers, or `none`."""
    random, facts = np.random.default_rng(seed), set()
    cities, countries, firms = 80, 12, 200
    country_of, seat_of = random.integers(countries, size=cities), random.integers(cities, size=firms)
    facts |= {(f"city{city}", "located_in", f"country{country}") for city, country in enumerate(country_of)}
    facts |= {(f"firm{firm}", "based_in", f"city{city}") for firm, city in enumerate(seat_of)}
    facts |= {(f"country{country}", "language", f"language{country % 7}") for country in range(countries)}

    def follow(person, relation, kind, answer, choices, confidence):
        if random.random() < confidence:
            facts.add((f"person{person}", relation, f"{kind}{answer}"))
        elif exceptions == "other":
            facts.add((f"person{person}", relation, f"{kind}{random.integers(choices)}"))

    for person in range(people):
        birthplace, firm = random.integers(cities), random.integers(firms)
        follow(person, "born_in", "city", birthplace, cities, 1.0)
        follow(person, "works_for", "firm", firm, firms, 1.0)
        follow(person, "nationality", "country", country_of[birthplace], countries, 0.95)
        follow(person, "lives_in", "city", seat_of[firm], cities, 0.8)
        follow(person, "speaks", "language", country_of[birthplace] % 7, 7, 0.9)
        follow(person, "speaks", "language", country_of[seat_of[firm]] % 7, 7, 0.6)
        for friend in random.integers(people, size=2):
            facts.add((f"person{person}", "knows", f"person{friend}"))
            follow(friend, "knows", "person", person, people, 0.7)
    return pd.DataFrame(sorted(facts), columns=PARTS)


def random_graph(seed, entities=2000, relations=8, facts=20_000):
    numbers = np.random.default_rng(seed).integers([entities, relations, entities], size=(facts, 3))
    return pd.DataFrame(sorted({(f"e{h}", f"r{r}", f"e{t}") for h, r, t in numbers}), columns=PARTS)


def generate(name):
    """`world-other`, `world-none` or `random`, perhaps with `-SEED` after it."""
    kind, *rest = name.split("-")
    seed = int(rest.pop()) if rest and rest[-1].isdigit() else 0
    return random_graph(seed) if kind == "random" else noisy_world(seed, *rest)
