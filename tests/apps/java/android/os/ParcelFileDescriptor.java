package android.os;

/** Stands in for Android's class, with the methods that vkq calls. */
public class ParcelFileDescriptor {
  private final int descriptor;

  public ParcelFileDescriptor(int descriptor) {
    this.descriptor = descriptor;
  }

  public int getFd() {
    return descriptor;
  }

  public long getStatSize() {
    return new java.io.File("/proc/self/fd/" + descriptor).length();
  }
}
