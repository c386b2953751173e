"""What every page of the console has: signing in, the frame, forms, confirmations, charts and errors."""
