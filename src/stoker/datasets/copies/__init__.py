"""Near-duplicates: `search.find_copies` finds them among any pictures, and `marks.mark_copies` during an import."""
