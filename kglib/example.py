"""A small invented world of people, places and employers, with the regularities that real graphs have."""

import random
from itertools import combinations, product
from typing import NamedTuple

Triple = tuple[str, str, str]

COUNTRIES = {
    "France": ("French", ["Paris", "Lyon", "Lille"]),
    "Canada": ("English", ["Toronto", "Ottawa", "Calgary"]),
    "Spain": ("Spanish", ["Madrid", "Seville", "Bilbao"]),
    "Mexico": ("Spanish", ["Puebla", "Monterrey", "Oaxaca"]),
    "Kenya": ("Swahili", ["Nairobi", "Mombasa", "Kisumu"]),
    "Japan": ("Japanese", ["Tokyo", "Osaka", "Sendai"]),
}
GIVEN_NAMES = "Ada Ben Cleo Dev Eva Femi Gus Hana Ivo June Kai Lena Mike Nia Omar Pia Raj Sara Tom Uma"
FAMILY_NAMES = "Alder Birch Cedar Elm Fir Hazel Larch Maple Oak Pine Rowan Spruce Teak Willow Yew"
TRADES = ("Robotics", "Foods", "Press")
CLASS_SIZE = 4
HELD_OUT = 0.06  # the share of the facts for validation, and again for the test


class World(NamedTuple):
    """The example's facts, split three ways."""

    train: list[Triple]
    valid: list[Triple]
    test: list[Triple]


def world(seed: int = 0) -> World:
    """About 3,000 facts. People mostly study, live and work near their birthplace, and marry classmates."""
    draw = random.Random(seed)
    country_of = {city: country for country, (_, cities) in COUNTRIES.items() for city in cities}
    facts = {(country, "official_language", language) for country, (language, _) in COUNTRIES.items()}
    for city, country in country_of.items():
        facts |= {(city, "located_in", country), (f"{city} University", "based_in", city)}
        facts |= {(f"{city} {trade}", "based_in", city) for trade in TRADES}

    def near(city: str, staying: float) -> str:
        if draw.random() < staying:
            return city
        return draw.choice(COUNTRIES[country_of[city]][1] if draw.random() < 0.7 else list(country_of))

    students: dict[str, list[str]] = {city: [] for city in country_of}
    for given, family in product(GIVEN_NAMES.split(), FAMILY_NAMES.split()):
        person, birthplace = f"{given} {family}", draw.choice(list(country_of))
        campus = near(birthplace, 0.4)
        home = near(campus, 0.6)
        students[campus].append(person)
        facts |= {
            (person, "born_in", birthplace),
            (person, "nationality", country_of[near(birthplace, 0.85)]),
            (person, "studied_at", f"{campus} University"),
            (person, "lives_in", home),
            (person, "works_for", f"{near(home, 0.9)} {draw.choice(TRADES)}"),
            *((person, "speaks", COUNTRIES[country_of[city]][0]) for city in (birthplace, home)),
        }
    for people in students.values():
        draw.shuffle(people)
        for first in range(0, len(people) - 1, CLASS_SIZE):
            pairs = list(combinations(people[first : first + CLASS_SIZE], 2))
            links = [("classmate", pair) for pair in pairs]
            if draw.random() < 0.6:
                links.append(("married_to", pairs[0]))
            facts |= {fact for name, (one, other) in links for fact in ((one, name, other), (other, name, one))}
    shuffled = draw.sample(sorted(facts), len(facts))
    held = round(HELD_OUT * len(shuffled))
    return World(shuffled[2 * held :], shuffled[:held], shuffled[held : 2 * held])
