// Reports bad data to the caller. `fault` is the number that the plan gave the message, and comes
// in a parameter whose name ends with "fault". The first report stays. Define STATUS_SLOT first.

layout(binding = STATUS_SLOT) buffer status {
  uint status_word;
  uint status_values[2];  // signed; they fill the two "{}" of the message
};

void report(uint fault) { atomicCompSwap(status_word, 0u, fault); }

void report(uint fault, uint first_value, uint second_value) {
  if (atomicCompSwap(status_word, 0u, fault) == 0u) {
    status_values[0] = first_value;
    status_values[1] = second_value;
  }
}
