"""Evidence in, findings out, each with its proof and its repair. Nothing here reads or writes anything."""
