"""What lies between a request and its row in the log. The service and `butfor recommend` share it."""
