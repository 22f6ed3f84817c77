// Reports bad data to the caller. `fault` is the number that the plan gave the message.
// Define STATUS_SLOT first.

layout(binding = STATUS_SLOT) buffer status { uint status_word; };

void report(uint fault) { atomicCompSwap(status_word, 0u, fault); }
