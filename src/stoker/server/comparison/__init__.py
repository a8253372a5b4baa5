"""Finding runs, grouping them into tables, and laying their curves over each other."""
