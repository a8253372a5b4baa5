"""Models that answer for every place in an image: with a mask, or with boxes."""
