package org.vkq;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;

/** The functions of bindings.cpp. A handle is a pointer of the C API. */
final class Native {
  static {
    System.loadLibrary("vkq");
  }

  private Native() {}

  /** Texts cross as bytes, since JNI's own strings are not quite UTF-8. */
  static byte[] bytes(String text) {
    if (text.indexOf('\0') >= 0) {
      throw new IllegalArgumentException("a name cannot hold a null character");
    }
    return text.getBytes(StandardCharsets.UTF_8);
  }

  static String text(byte[] bytes) {
    return new String(bytes, StandardCharsets.UTF_8);
  }

  /** The native code throws through this, so that javac and shrinkers see the exception's use. */
  static void fail(int status, byte[] cause) {
    throw new VkqException(VkqException.Status.values()[status], text(cause));
  }

  static native byte[] selectedDevice();

  static native long loadPath(byte[] path);

  static native long loadMemory(ByteBuffer bytes, long size);

  static native long loadDescriptor(int descriptor, long offset, long size);

  static native void addDataPath(long model, byte[] path);

  static native void addDataDescriptor(long model, int descriptor, long offset, long size);

  static native void setOption(long model, byte[] key, byte[] value);

  /** Returns null past the last one. */
  static native byte[] methodName(long model, int index);

  static native int argumentCount(long model, byte[] method, boolean ofInputs);

  static native void freeModel(long model);

  static native long createInstance(long model);

  static native void load(long instance, byte[] method);

  static native long tensor(long instance, byte[] method, int index, boolean isInput);

  static native void run(long instance, byte[] method);

  static native void cancel(long instance);

  static native void reset(long instance);

  static native byte[] save(long instance);

  static native void restore(long instance, byte[] saved);

  static native long cloneInstance(long instance);

  static native void freeInstance(long instance);

  static native int dtype(long tensor);

  static native long[] shape(long tensor, boolean largest);

  static native void write(long tensor, long[] shape, ByteBuffer elements, long size);

  static native void read(long tensor, ByteBuffer elements, long size);
}
