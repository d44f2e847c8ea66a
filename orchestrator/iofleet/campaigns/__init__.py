"""A campaign's life: admission, queueing, steps and cancellation."""
