"""What a decoder remembers from call to call, as buffers that stay on the device."""
