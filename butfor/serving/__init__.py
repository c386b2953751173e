"""Everything between a typed query and its row in the log, which the service and `butfor recommend` share.

Start at `lists.py`.
"""
