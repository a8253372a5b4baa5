"""Multi-label classification adds no keys to the spec."""

# The metric that lists show for a run.
SCORE = "micro_f1"
# A table's rows for one input are its labels together.
SEVERAL_LABELS = True
