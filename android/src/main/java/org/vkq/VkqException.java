package org.vkq;

/** The runtime has refused a file or a call. The message is the cause. */
public final class VkqException extends RuntimeException {
  /** The C API's vkq_status, in its order. */
  public enum Status {
    OK,
    BAD_ARGUMENT,
    BAD_FILE,
    NEWER_FORMAT,
    NO_DEVICE,
    OUT_OF_MEMORY,
    DRIVER_LIMIT,
    DEVICE_FAILED,
    NEEDS_EXECUTORCH,
    CANCELLED
  }

  private static final long serialVersionUID = 1;

  private final Status status;

  VkqException(Status status, String cause) {
    super(cause);
    this.status = status;
  }

  public Status getStatus() {
    return status;
  }
}
