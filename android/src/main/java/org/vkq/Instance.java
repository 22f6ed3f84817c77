package org.vkq;

import java.util.Objects;

/** Runs a model's methods, with a state of its own. Threads may share it, and then take turns. */
public final class Instance implements AutoCloseable {
  private final Model model;
  // Lets cancel() use the handle during a call, which holds this object's own lock.
  private final Object handleLock = new Object();
  private long handle;

  Instance(Model model, long handle) {
    this.model = model;
    this.handle = handle;
    model.retain();
  }

  /** Puts a method on the device, which its first call would do otherwise. */
  public synchronized void load(String method) {
    Native.load(open(), Native.bytes(method));
  }

  /** Returns the largest shape that an input was exported for. */
  public synchronized long[] largestShape(String method, int input) {
    return Native.shape(Native.tensor(open(), Native.bytes(method), input, true), true);
  }

  public Tensor[] forward(Tensor... inputs) {
    return run("forward", inputs);
  }

  /** Calls a method, and returns new tensors. */
  public synchronized Tensor[] run(String method, Tensor... inputs) {
    long instance = open();
    byte[] name = Native.bytes(method);
    int inputCount = model.argumentCount(name, true);
    if (inputs.length != inputCount) {
      throw new IllegalArgumentException(
          method + " takes " + inputCount + " inputs, not " + inputs.length);
    }
    for (int i = 0; i < inputs.length; i++) {
      long input = Native.tensor(instance, name, i, true);
      Dtype exported = Dtype.ofTensor(input);
      if (inputs[i].getDtype() != exported) {
        throw new IllegalArgumentException(
            "input " + i + " of " + method + " is " + inputs[i] + ", and must be " + exported);
      }
      inputs[i].writeTo(input);
    }
    Native.run(instance, name);
    Tensor[] outputs = new Tensor[model.argumentCount(name, false)];
    for (int i = 0; i < outputs.length; i++) {
      outputs[i] = Tensor.readFrom(Native.tensor(instance, name, i, false));
    }
    return outputs;
  }

  /**
   * Ends another thread's call early, with an exception whose status is CANCELLED. If its method
   * has a state, reset or restore the instance afterwards.
   */
  public void cancel() {
    synchronized (handleLock) {
      Native.cancel(handle);
    }
  }

  /** Gives every state, such as a KV cache, its exported value. */
  public synchronized void reset() {
    Native.reset(open());
  }

  /** Returns every state as bytes, for {@link #restore}. */
  public synchronized byte[] save() {
    return Native.save(open());
  }

  public synchronized void restore(byte[] saved) {
    Native.restore(open(), Objects.requireNonNull(saved));
  }

  /** Makes another instance with the same states. */
  public synchronized Instance copy() {
    return new Instance(model, Native.cloneInstance(open()));
  }

  /** Waits for a call in progress. */
  @Override
  public synchronized void close() {
    synchronized (handleLock) {
      if (handle != 0) {
        Native.freeInstance(handle);
        handle = 0;
        model.release();
      }
    }
  }

  private long open() {
    if (handle == 0) {
      throw new IllegalStateException("the instance is closed");
    }
    return handle;
  }
}
