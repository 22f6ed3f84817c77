package org.vkq;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/** Elements in row-major order, in a direct buffer. A Python number has an empty shape. */
public final class Tensor {
  private final Dtype dtype;
  private final long[] shape;
  private final ByteBuffer elements;

  /** Makes a tensor of zeros. Fill it through {@link #getBuffer}. */
  public Tensor(Dtype dtype, long... shape) {
    this(dtype, zeros(bytesFor(dtype, shape)), shape);
  }

  /** Shares a direct buffer's remaining bytes, which must have the native byte order. */
  public Tensor(Dtype dtype, ByteBuffer buffer, long... shape) {
    this.dtype = dtype;
    this.shape = shape.clone();
    this.elements = buffer.slice();
    if (!buffer.isDirect()) {
      throw new IllegalArgumentException("the buffer must come from ByteBuffer.allocateDirect");
    }
    // A new buffer is big-endian, so what has been put into it would be read as other numbers.
    if (dtype.getElementSize() > 1 && buffer.order() != ByteOrder.nativeOrder()) {
      throw new IllegalArgumentException(
          "give the buffer order(ByteOrder.nativeOrder()) before it is filled");
    }
    int size = bytesFor(dtype, this.shape);
    if (elements.capacity() != size) {
      throw new IllegalArgumentException(
          this + " takes " + size + " bytes, and the buffer has " + elements.capacity() + " left");
    }
  }

  public static Tensor of(float[] values, long... shape) {
    Tensor tensor = forCount(values.length, Dtype.FLOAT32, shape);
    tensor.getBuffer().asFloatBuffer().put(values);
    return tensor;
  }

  public static Tensor of(long[] values, long... shape) {
    Tensor tensor = forCount(values.length, Dtype.INT64, shape);
    tensor.getBuffer().asLongBuffer().put(values);
    return tensor;
  }

  public Dtype getDtype() {
    return dtype;
  }

  public long[] getShape() {
    return shape.clone();
  }

  /** Returns a new view of the elements, from the first. */
  public ByteBuffer getBuffer() {
    return elements.duplicate().order(ByteOrder.nativeOrder());
  }

  public float[] toFloats() {
    float[] values = new float[countAs(Dtype.FLOAT32)];
    getBuffer().asFloatBuffer().get(values);
    return values;
  }

  public long[] toLongs() {
    long[] values = new long[countAs(Dtype.INT64)];
    getBuffer().asLongBuffer().get(values);
    return values;
  }

  public String toText() {
    byte[] bytes = new byte[countAs(Dtype.TEXT)];
    getBuffer().get(bytes);
    return Native.text(bytes);
  }

  @Override
  public String toString() {
    return dtype + Arrays.toString(shape);
  }

  static Tensor readFrom(long handle) {
    Tensor tensor = new Tensor(Dtype.ofTensor(handle), Native.shape(handle, false));
    Native.read(handle, tensor.elements, tensor.elements.capacity());
    return tensor;
  }

  void writeTo(long handle) {
    Native.write(handle, shape, elements, elements.capacity());
  }

  private int countAs(Dtype wanted) {
    if (dtype != wanted) {
      throw new IllegalStateException("the tensor is " + this + ", not " + wanted);
    }
    return elements.capacity() / dtype.getElementSize();
  }

  private static ByteBuffer zeros(int size) {
    return ByteBuffer.allocateDirect(size).order(ByteOrder.nativeOrder());
  }

  private static Tensor forCount(int count, Dtype dtype, long[] shape) {
    if (bytesFor(dtype, shape) / dtype.getElementSize() != count) {
      throw new IllegalArgumentException(
          count + " values do not fill the shape " + Arrays.toString(shape));
    }
    return new Tensor(dtype, shape);
  }

  private static int bytesFor(Dtype dtype, long[] shape) {
    long bytes = dtype.getElementSize();
    for (long size : shape) {
      if (size < 0 || (size > 0 && bytes > Integer.MAX_VALUE / size)) {
        throw new IllegalArgumentException("no buffer has the shape " + Arrays.toString(shape));
      }
      bytes *= size;
    }
    return (int) bytes;
  }
}
