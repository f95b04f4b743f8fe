"""What fits on a card, and the state of the cards of a host."""
