"""Starting attempts on a machine, watching them, and making sure that they are gone."""
