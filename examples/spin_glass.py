"""A spin glass as it cools. One plan serves every temperature, and one pair of sweeps each row."""

import numpy as np

import pgm

SIDE = 12
sites = np.arange(SIDE**2).reshape(SIDE, SIDE)
bonds = np.concatenate([np.stack([each[:-1], each[1:]], axis=-1) for each in (sites, sites.T)])
bonds, alike = bonds.reshape(-1, 2), np.array([[1.0, -1.0], [-1.0, 1.0]])
energies = -np.random.default_rng(0).normal(size=(len(bonds), 1, 1)) * alike

glass = pgm.MRF()
glass.add_factors(bonds, -energies, in_logs=True)
ve = pgm.VariableElimination(glass)

print("temperature   energy  entropy  mean squared correlation")
for temperature in (4.0, 2.0, 1.0, 0.5, 0.25, 0.1):
    glass.set_tables(bonds, -energies / temperature, in_logs=True)
    energy, entropy = ve.expectation(zip(bonds.tolist(), energies, strict=True)), ve.entropy()
    correlations = np.array([(each.values * alike).sum() for each in ve.factor_marginals()])
    print(f"{temperature:11} {energy:8.2f} {entropy:8.2f} {np.mean(correlations**2):25.3f}")
print(f"The ground state has the energy {-temperature * ve.argmax().log_score:.2f}")
