"""What the pages of the console share: signing in, the frame, forms, confirmations, charts and errors."""
