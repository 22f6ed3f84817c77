"""What each operation computes. backend/emission has the kernels that compute it."""
