"""The three ways that a path passes a variable: a chain, a common cause, and a collider."""

import pgm

net = pgm.load("example:garden")
ve = pgm.VariableElimination(net)

print("A chain: the season tells about the street only by way of the rain.")
print(ve.independent("Season", "Street"))
print(ve.independent("Season", "Street", given=["Rain"]))

print("\nA common cause: rain and sprinkler go together only because of the season.")
print(ve.independent("Rain", "Sprinkler"))
print(ve.independent("Rain", "Sprinkler", given=["Season"]))

print(
    "\nExplaining away: "
    "on a wet lawn, the sprinkler makes rain less likely, though neither causes the other."
)
print(ve.independent("Rain", "Sprinkler", given={"Season": "dry", "Lawn": "wet"}))
for seen in ({}, {"Lawn": "wet"}, {"Lawn": "wet", "Sprinkler": "on"}):
    print(
        f"P(rain) in the dry season, given {seen}: "
        f"{ve.marginal('Rain', {'Season': 'dry'} | seen)['yes']:.3f}"
    )
