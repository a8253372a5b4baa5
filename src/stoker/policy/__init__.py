"""Pure decisions: who runs where, who yields, what a sweep tries next, why a run is slow. No clock and no I/O."""
