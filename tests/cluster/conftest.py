# Ray must never start outside the namespaces that test_ray.py makes for these.
collect_ignore = ["inside"]
