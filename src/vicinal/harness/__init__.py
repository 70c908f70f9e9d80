"""Race nearest-neighbour structures against each other."""
