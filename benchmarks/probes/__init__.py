"""Small, fast workloads that each try one part of Keras's API. They follow its reference, not a list of faults."""
