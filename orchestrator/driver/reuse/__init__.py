"""`--reuse`: copying runs from other stores, in the place of training them."""
