"""How a call is answered: its request, its plan, and the run."""
