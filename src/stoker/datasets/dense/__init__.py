"""Images whose labels say where things are: boxes for detection, and masks for segmentation."""
