"""A plant is down if three of its thirty pumps stop, or if both controllers fail.

Ten pumps share each power supply, so they do not stop independently.
"""

import pgm

STATES = ["no", "yes"]
tree = pgm.DGM()
for supply in range(3):
    tree.add(f"supply {supply} fails", STATES, [0.9995, 0.0005])
for pump in range(30):
    tree.add(f"pump {pump} fails", STATES, [0.995, 0.005])
    causes = [f"pump {pump} fails", f"supply {pump // 10} fails"]
    tree.add(f"pump {pump} stops", STATES, pgm.Or(), parents=causes)
tree.add("low flow", STATES, pgm.AtLeast(3), parents=[f"pump {n} stops" for n in range(30)])
for controller in "AB":
    tree.add(f"controller {controller} fails", STATES, [0.99, 0.01])
tree.add("no control", STATES, pgm.And(), parents=["controller A fails", "controller B fails"])
tree.add("down", STATES, pgm.Or(), parents=["low flow", "no control"])

ve = pgm.VariableElimination(tree)
print(f"P(down) = {ve.marginal('down')['yes']:.6f}")
for name in ("supply 0 fails", "pump 0 fails", "controller A fails"):
    print(f"P({name} | down) = {ve.marginal(name, given={'down': 'yes'})['yes']:.3f}")
print("The likeliest ways to be down:")
for way in ve.top_k(4, given={"down": "yes"}):
    print(
        "  "
        + ", ".join(n for n, state in way.assignment.items() if state == "yes" and "fails" in n)
    )
