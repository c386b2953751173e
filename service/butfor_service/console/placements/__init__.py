"""The console's pages that edit a placement's rules, beside the list that those rules would give."""
