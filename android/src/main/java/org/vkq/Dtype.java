package org.vkq;

/** The type of a tensor's elements. */
public enum Dtype {
  /** Python's None, with no bytes. */
  NONE(-2, 0),
  /** A string, as its bytes in UTF-8. */
  TEXT(-1, 1),
  UINT8(0, 1),
  INT8(1, 1),
  INT16(2, 2),
  INT32(3, 4),
  INT64(4, 8),
  FLOAT16(5, 2),
  FLOAT32(6, 4),
  FLOAT64(7, 8),
  COMPLEX32(8, 4),
  COMPLEX64(9, 8),
  COMPLEX128(10, 16),
  BOOL(11, 1),
  BFLOAT16(15, 2),
  FLOAT8_E5M2(23, 1),
  FLOAT8_E4M3FN(24, 1),
  FLOAT8_E5M2FNUZ(25, 1),
  FLOAT8_E4M3FNUZ(26, 1),
  UINT16(27, 2),
  UINT32(28, 4),
  UINT64(29, 8);

  private final int code; // the C API's
  private final int elementSize;

  Dtype(int code, int elementSize) {
    this.code = code;
    this.elementSize = elementSize;
  }

  /** In bytes. */
  public int getElementSize() {
    return elementSize;
  }

  static Dtype ofTensor(long handle) {
    int code = Native.dtype(handle);
    for (Dtype each : values()) {
      if (each.code == code) {
        return each;
      }
    }
    throw new IllegalStateException("the library has a dtype " + code + " that this class lacks");
  }
}
