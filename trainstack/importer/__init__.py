"""`trainstack import`: from manifests to job folders.

`importing` runs the steps. Objects are read (`sources`), typed (`schema`) and searched for `defects`. Each job becomes
a `draft` (`workloads`, `pods`) and gets a pool and a patch (`finish`). It is then written out (`writing`), rendered
again and compared with its manifest (`compare`, `reasons`).
"""
