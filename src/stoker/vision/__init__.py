"""Networks, augmentation, the built-in classifier, and what is done with a trained one."""
