"""Which of the hosts that fit is best."""
