package org.vkq;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/** A .pte file. Its instances run it, share its weights, and go on working once it is closed. */
public final class Model implements AutoCloseable {
  private long handle;
  private int users = 1; // this object until it is closed, and each open instance
  private boolean isClosed;

  /** The runtime reads it for as long as there is a handle, so it must not be collected. */
  @SuppressWarnings("unused")
  private final ByteBuffer memory;

  private Model(long handle, ByteBuffer memory) {
    this.handle = handle;
    this.memory = memory;
  }

  public static Model load(String path) {
    return new Model(Native.loadPath(Native.bytes(path)), null);
  }

  /** Loads a direct buffer's remaining bytes, which must not change afterwards. */
  public static Model load(ByteBuffer bytes) {
    if (!bytes.isDirect()) {
      throw new IllegalArgumentException("the buffer must be direct, or a mapped file");
    }
    ByteBuffer rest = bytes.slice();
    return new Model(Native.loadMemory(rest, rest.capacity()), rest);
  }

  /** Loads a part of an open file, which may be closed afterwards. See also {@link Assets}. */
  public static Model load(int descriptor, long offset, long size) {
    return new Model(Native.loadDescriptor(descriptor, offset, size), null);
  }

  /** Names the device and the driver that a model gets by default. */
  public static String getSelectedDevice() {
    return Native.text(Native.selectedDevice());
  }

  /** Adds a .ptd file of weights, for the instances made from now on. */
  public synchronized void addData(String path) {
    Native.addDataPath(open(), Native.bytes(path));
  }

  public synchronized void addData(int descriptor, long offset, long size) {
    Native.addDataDescriptor(open(), descriptor, offset, size);
  }

  /** Sets a runtime option, such as "pipeline_cache", for the instances made from now on. */
  public synchronized void setOption(String key, String value) {
    Native.setOption(open(), Native.bytes(key), Native.bytes(value));
  }

  /** Constant methods count too. */
  public synchronized List<String> getMethods() {
    List<String> names = new ArrayList<>();
    for (byte[] name; (name = Native.methodName(open(), names.size())) != null; ) {
      names.add(Native.text(name));
    }
    return names;
  }

  /** Makes an instance with a state of its own. */
  public synchronized Instance newInstance() {
    return new Instance(this, Native.createInstance(open()));
  }

  @Override
  public synchronized void close() {
    if (!isClosed) {
      isClosed = true;
      release();
    }
  }

  synchronized int argumentCount(byte[] method, boolean ofInputs) {
    return Native.argumentCount(handle, method, ofInputs);
  }

  synchronized void retain() {
    users++;
  }

  synchronized void release() {
    if (--users == 0) {
      Native.freeModel(handle);
      handle = 0;
    }
  }

  private long open() {
    if (isClosed) {
      throw new IllegalStateException("the model is closed");
    }
    return handle;
  }
}
