"""Monte Carlo: weighted draws from a mini-bucket bound, which annealing and Gibbs sweeps move."""
